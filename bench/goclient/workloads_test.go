package main

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/zarrjournal/zarrjournal/zarr"
)

type workload struct {
	name, dataType               string
	shape, chunks, block, shards []int64
}

func dims(lengths ...int64) []int64 { return lengths }

// workloads are the reference workloads of harness/workloads.py.
var workloads = []workload{
	{"timesteps", "float32", dims(256, 512, 512), dims(64, 128, 128), dims(1, 512, 512), nil},
	{"pyramid", "uint8", dims(512, 512, 512), dims(64, 64, 64), dims(32, 32, 32), nil},
	{"tiles", "uint16", dims(8192, 8192), dims(512, 512), dims(700, 700), nil},
	{"rows", "float32", dims(8192, 1024), dims(256, 1024), dims(1, 1024), nil},
	{"shards", "uint8", dims(512, 512, 512), dims(32, 32, 32), dims(100, 100, 100), dims(256, 256, 256)},
	{"aligned", "uint16", dims(8192, 8192), dims(512, 512), dims(1024, 1024), nil},
}

func (w workload) spec() zarr.Spec {
	return zarr.Spec{Shape: w.shape, Chunks: w.chunks, Shards: w.shards, DataType: w.dataType}
}

func (w workload) shrunk(scale int64) workload {
	for _, lengths := range []*[]int64{&w.shape, &w.chunks, &w.block, &w.shards} {
		*lengths = slices.Clone(*lengths)
		for axis, length := range *lengths {
			(*lengths)[axis] = max(1, length/scale)
		}
	}
	return w
}

// cells returns waves plus noise. They are outside the heap, where they would make collections rarer
// than in journald.
func (w workload) cells(t testing.TB) []byte {
	itemSize := map[string]int{"uint8": 1, "uint16": 2, "float32": 4}[w.dataType]
	memory, err := unix.Mmap(-1, 0, int(zarr.Cells(w.shape))*itemSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(memory)) })

	random, cells, last := rand.New(rand.NewPCG(0, 0)), memory[:0], len(w.shape)-1
	row := make([]float64, w.shape[last])
	for i := range row {
		row[i] = wave(last, int64(i))
	}
	for index := range zarr.Cells(w.shape[:last]) {
		var level float64
		for axis, at := range zarr.Unravel(index, w.shape[:last]) {
			level += wave(axis, at)
		}
		for _, height := range row {
			switch value := level + height + random.NormFloat64()*0.05; itemSize {
			case 1:
				cells = append(cells, uint8((value+4)*25))
			case 2:
				cells = binary.LittleEndian.AppendUint16(cells, uint16((value+4)*400))
			default:
				cells = binary.LittleEndian.AppendUint32(cells, math.Float32bits(float32(math.RoundToEven((value+10)*256)/256)))
			}
		}
	}
	return cells
}

func wave(axis int, at int64) float64 { return math.Sin(float64(at) / float64(17+9*axis)) }
