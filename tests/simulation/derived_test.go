package simulation

import (
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// The array of a diary has one chunk, in which each version changes one row. Its old objects are thus derived.
const diaryPath, diaryKey = "a", "a/c/0/0"

func (r *run) beginDiary(rows, width int64, compressor string) {
	spec := zarr.Spec{Format: 3, Shape: []int64{rows, width}, Chunks: []int64{rows, width}, DataType: "int32", Fill: fill, Compressor: compressor}
	r.do(r.actionOf(createArray(diaryPath, spec), 0, r.model))
}

// rowWrite returns a write of half-random values to one row of the diary.
func (r *run) rowWrite(row int64) step {
	array := r.model.arrays[diaryPath]
	region := zarr.Box([]int64{row % array.shape[0], 0}, []int64{1, array.shape[1]})
	var values []int32
	var data []byte
	for range array.shape[1] {
		values = append(values, 8+r.g.Int32N(1<<16))
		data = binary.LittleEndian.AppendUint32(data, uint32(values[len(values)-1]))
	}
	op := &api.PutCells{Array: &api.ArrayRef{Path: diaryPath, Generation: array.generation}, Selection: selectionOf(region)}
	return step{op: &api.Op{Kind: &api.Op_PutCells{PutCells: op}}, data: data, apply: func(m *model) bool {
		return m.edit(diaryPath, array.generation).set(pointsOf(region), values)
	}}
}

func (r *run) commitRow(row int64) {
	if r.do(r.actionOf(write{steps: []step{r.rowWrite(row)}}, 0, r.model)); !r.replaced.Load() {
		r.do(r.compactAction())
	}
}

func withDiary(r *run) {
	r.beginDiary(8, 8, "none")
	for row := range int64(4) {
		r.commitRow(row)
	}
}

func (r *run) oldestVersion() uint64 { return slices.Min(slices.Collect(maps.Keys(r.versions))) }

func TestDiariesAgreeWithModel(t *testing.T) {
	eachSeed(t, 12, 120, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newPlace(seed))
		defer r.stop()
		r.beginDiary(8, 512, []string{"zstd", "blosc", "none", "zstd"}[seed%4])
		r.commitRow(0)
		for day := range int64(24) {
			switch r.g.IntN(16) {
			case 0:
				r.do(r.tagAction(r.anyVersion()))
			case 1:
				r.do(r.restoreAction(r.anyVersion()))
			case 2:
				r.do(r.collectAction())
			case 3:
				r.stop()
			case 4:
				r.commitRow(r.g.Int64N(8))
			}
			r.commitRow(day + 1)
		}
		r.checkAll()
	})
}

// The pause also shows each state of the disk or the bucket that a kill would leave to another host.
func TestOwnerPausedWhileItDerivesAnObject(t *testing.T) {
	pauseAtEachOperation(t, seeds{quick: 2, soak: 24}, withDiary, func(r *run) { r.commitRow(4) }, func(successor *run, k int) {
		oldest := successor.oldestVersion()
		switch successor.commitRow(5); k % 3 {
		case 0:
			successor.do(successor.restoreAction(slices.Max(slices.Collect(maps.Keys(successor.versions)))))
			successor.do(successor.restoreAction(oldest + 3))
		case 1:
			successor.do(successor.tagAction(oldest + 3))
			successor.do(successor.collectAction())
		}
		successor.commitRow(6)
	})
}

func TestPowerFailsWhileObjectsAreDerived(t *testing.T) {
	eachSeed(t, 2, 24, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newPlace(seed))
		withDiary(r)
		oldest, collect := r.oldestVersion(), recordCrashes(r, rand.New(rand.NewPCG(seed, 2)))
		r.commitRow(4)
		r.do(r.tagAction(oldest + 1))
		r.do(r.restoreAction(oldest))
		r.do(r.collectAction())
		for crashes := range slices.Chunk(collect(), stride()) {
			checkCrash(t, crashes[0])
		}
	})
}

func TestATagOfDerivedObjectsSurvivesOverwritesInPlace(t *testing.T) {
	eachSeed(t, 12, 12, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newPlace(seed))
		defer r.stop()
		withDiary(r)
		tagged, holding := r.oldestVersion()+1, r.owner.Head().Version
		r.do(r.tagAction(tagged))
		if seed/6 == 1 { // The holder leaves the plain view, and comes back.
			r.commitRow(4)
			r.commitRow(5)
			r.do(r.restoreAction(holding))
		}
		r.do(r.collectAction())
		r.overwriteAllChunks()
		r.do(r.restoreAction(tagged))
		r.checkAll()
	})
}

func TestAnOverwriteInPlaceNamesEveryVersionThatItDamages(t *testing.T) {
	eachSeed(t, 6, 6, func(t *testing.T, seed uint64) {
		r := newRun(t, seed, newPlace(seed))
		defer r.stop()
		withDiary(r)
		tool{r.place.sameHost(), t}.write(diaryKey, bytes.Repeat([]byte{1}, 256), true)
		result, err := r.owner.Compact(ctx, &api.CompactRequest{LookForEdits: true}, nil)
		require.NoError(t, err)
		var damaged []uint64
		for _, number := range slices.Sorted(maps.Keys(r.versions)) {
			if pinned, err := r.owner.pinned(number); err != nil {
				require.ErrorIs(t, err, fault.Damaged)
				damaged = append(damaged, number)
			} else {
				require.Equal(t, r.versions[number].picture(), pinned)
			}
		}
		assert.Equal(t, damaged, result.DamagedVersions)
		hardLinks := seed%uint64(len(places)) == 0
		assert.Equal(t, hardLinks, len(damaged) > 0)
	})
}

// openElsewhere opens the diary's object of a version, as a process that only reads would.
func (r *run) openElsewhere(p place, number uint64) *manifest.Reader {
	store, err := p.open()
	require.NoError(r.t, err)
	history, err := manifest.Open(ctx, store)
	require.NoError(r.t, err)
	version, err := history.Load(ctx, number)
	require.NoError(r.t, err)
	entry, err := version.Entry(ctx, diaryKey)
	require.NoError(r.t, err)
	reader, err := version.OpenObject(ctx, diaryKey, entry.Object)
	require.NoError(r.t, err)
	r.t.Cleanup(func() { _ = reader.Close() })
	return reader
}

func TestAReaderGoesOnWhenItsFileIsDeleted(t *testing.T) {
	eachSeed(t, 2, 6, func(t *testing.T, seed uint64) {
		const part = 2 << 20
		r := newRun(t, seed, newPlace(seed))
		defer r.stop()
		r.beginDiary(3*part/64, 16, "none")
		commitRow := func(row int64) { // The model's pictures would be large, so this leaves them out.
			s := r.rowWrite(row)
			s.apply = func(*model) bool { return true }
			r.do(r.actionOf(write{steps: []step{s}}, 0, r.model))
			r.do(r.compactAction())
		}
		commitRow(0)
		expected := tool{r.place.sameHost(), t}.files()[diaryKey]
		reader, read := r.openElsewhere(r.place.otherHost(), r.owner.Head().Version), make([]byte, len(expected))
		for at := 0; at < len(read); at += part {
			_, err := reader.ReadAt(read[at:at+part], int64(at))
			require.NoError(t, err)
			commitRow(int64(at+part+64) / 64)
		}
		require.True(t, bytes.Equal(expected, read))
	})
}

func TestAnyVersionOfALongLineTakesFewRequests(t *testing.T) {
	const days = 130
	r := newRun(t, 0, inBucket(simbucket.Options{}))
	defer r.stop()
	r.beginDiary(days, 8, "none")
	expected := map[uint64][]byte{}
	for day := range int64(days) {
		r.commitRow(day)
		expected[r.owner.Head().Version] = tool{r.place.sameHost(), t}.files()[diaryKey]
	}
	for number, chunk := range expected {
		var requests atomic.Int64
		elsewhere := r.place.otherHost()
		elsewhere.bucket.SetHook(func(simbucket.Request) error {
			requests.Add(1)
			return nil
		})
		reader := r.openElsewhere(elsewhere, number)
		read, err := io.ReadAll(io.NewSectionReader(reader, 0, reader.Size()))
		require.NoError(t, err)
		require.Equal(t, chunk, read)
		require.Less(t, requests.Load(), int64(50), "version %d: each step back would take two", number)
	}
}
