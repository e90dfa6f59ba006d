package zarr

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// amendedChunk is a stored chunk of one unit, or a shard, that is edited beside a copy of its cells.
type amendedChunk struct {
	t        *testing.T
	array    *Array
	cells    *Block
	stored   []byte
	slicings map[int64]codec.Slicing
	// history is what the old chunks have cost.
	history int
}

func newAmendedChunk(t *testing.T, shape string, codecs ...string) *amendedChunk {
	a := mustParse(t, v3Doc(`"float32"`, `"NaN"`, shape, codecs...))
	c := &amendedChunk{t: t, array: a, cells: NewBlock(a.Shape, 4)}
	c.cells.Fill(Whole(a.Shape), a.Fill)
	return c
}

// write stores cells, and checks both the new chunk and the way back to the old.
func (c *amendedChunk) write(region Region, values *Block) {
	form, old := c.array.form, openBytes(c.array, c.stored)
	Copy(c.cells, region, values, Whole(region.Count))
	var units []int64
	tiles := map[int64]Region{}
	for coords, tile := range region.Tiles(form.Units) {
		units = append(units, Ravel(coords, form.UnitCount))
		tiles[units[len(units)-1]] = tile.Clone().Region
	}
	amended, err := form.Amend(c.t.Context(), old, c.slicings, units, func(unit int64) (Edit, error) {
		inUnit := tiles[unit].Minus(form.unitOrigin(unit))
		return Edit{
			Base: old,
			Touched: func(yield func(int64, int64) bool) {
				Runs(form.Unit, inUnit, func(first, count int) { yield(int64(first), int64(first+count)) })
			},
			Apply: func(dst *Block) error {
				Copy(dst, inUnit, c.cells, tiles[unit])
				return nil
			},
		}, nil
	}, semaphore.NewWeighted(2))
	require.NoError(c.t, err)
	defer amended.Release()
	var stored bytes.Buffer
	_, err = amended.WriteTo(&stored)
	require.NoError(c.t, err)
	difference, err := amended.Difference()
	require.NoError(c.t, err)
	if difference == nil {
		c.history += len(c.stored)
	} else {
		require.True(c.t, bytes.Equal(c.stored, difference.oldChunk(stored.Bytes())))
		packed, err := codec.Zstd().Encode(nil, difference.Overwritten)
		require.NoError(c.t, err)
		c.history += len(packed)
	}
	if c.stored, c.slicings = stored.Bytes(), amended.Slicings; amended.Empty() {
		c.stored = nil
	}
}

func (d *Difference) oldChunk(later []byte) (old []byte) {
	rest := d.Overwritten
	for _, r := range d.Common {
		gap := int(r.Old) - len(old)
		old, rest = append(append(old, rest[:gap]...), later[r.New:][:r.Size]...), rest[gap:]
	}
	return append(old, rest...)
}

// check decodes the chunk, and returns the size that it would have if it were encoded at once.
func (c *amendedChunk) check() (usualSize int) {
	form, units := c.array.form, map[int64]*Block{}
	for unit := range Cells(form.UnitCount) {
		read, expected := form.unit.newBlock(), form.unit.newBlock()
		Copy(expected, Whole(form.Unit), c.cells, Box(form.unitOrigin(unit), form.Unit))
		require.NoError(c.t, openBytes(c.array, c.stored).ReadUnit(unit, read))
		require.True(c.t, bytes.Equal(expected.Data, read.Data), "unit %d", unit)
		units[unit] = expected
	}
	usual := mustRewrite(c.t, c.array, nil, units)
	require.Equal(c.t, usual == nil, c.stored == nil, "a chunk of fill is left out")
	return len(usual)
}

// noisy returns cells with ten random bits each, as measurements have.
func noisy(r *rand.Rand, shape []int64) *Block {
	b := NewBlock(shape, 4)
	for i := range Cells(shape) {
		storeWord(b.Item(i), 4, 0x41200000|r.Uint64N(1<<10)<<10)
	}
	return b
}

func bloscWith(name, shuffle string) string {
	return string(spellExtension("blosc", `"cname": %q, "clevel": 5, "shuffle": %q, "typesize": 4, "blocksize": 0`, name, shuffle))
}

const plainZstd = `{"name": "zstd", "configuration": {"level": 0, "checksum": false}}`

var amendedCodecs = map[string][]string{
	"zstd":           {`"bytes"`, plainZstd},
	"blosc lz4":      {`"bytes"`, bloscWith("lz4", "shuffle")},
	"blosc zstd":     {`"bytes"`, bloscWith("zstd", "bitshuffle")},
	"no compressor":  {`"bytes"`},
	"shards of zstd": {sharding("[64, 16, 64]", "end", `"bytes"`, plainZstd)},
}

func TestAppendsAndCorrectionsCostWhatTheyOverwrite(t *testing.T) {
	for name, codecs := range amendedCodecs {
		t.Run(name, func(t *testing.T) {
			r, c, step := rand.New(rand.NewPCG(1, 2)), newAmendedChunk(t, "[64, 32, 64]", codecs...), []int64{1, 32, 64}
			for day := range int64(64) {
				c.write(Box([]int64{day, 0, 0}, step), noisy(r, step))
			}
			usual := c.check()
			assert.Less(t, len(c.stored), usual*125/100)
			assert.Less(t, c.history, usual/8)

			c.history = 0
			c.write(Box([]int64{20, 3, 3}, []int64{1, 2, 2}), noisy(r, []int64{1, 2, 2}))
			c.check()
			assert.Less(t, c.history, usual/12)
		})
	}
}

func TestSlicesDoNotSwellStepsThatResembleEachOther(t *testing.T) {
	for name, codecs := range amendedCodecs {
		t.Run(name, func(t *testing.T) {
			r, c, step := rand.New(rand.NewPCG(1, 2)), newAmendedChunk(t, "[64, 32, 64]", codecs...), []int64{1, 32, 64}
			frame := noisy(r, step)
			for day := range int64(64) {
				for range 20 {
					frame.SetItem(r.Int64N(Cells(step)), noisy(r, nil).Data)
				}
				c.write(Box([]int64{day, 0, 0}, step), frame)
			}
			usual := c.check()
			assert.Less(t, len(c.stored), usual*125/100)
			if name == "zstd" {
				assert.Less(t, c.history, 4*usual, "whole copies would take 32 times")
			}
		})
	}
}

func TestRandomEditsKeepCellsAndHistory(t *testing.T) {
	chains := [][]string{
		{bigEndian, plainZstd},
		{transposing("[2, 0, 1]"), `"bytes"`, plainZstd},
		{`"bytes"`, `{"name": "zstd", "configuration": {"level": 1, "checksum": true}}`},
		{`"bytes"`, `{"name": "gzip", "configuration": {"level": 1}}`},
		{`"bytes"`, bloscWith("blosclz", "noshuffle")},
		{`"bytes"`, bloscWith("lz4", "bitshuffle")},
		{`"bytes"`, plainZstd},
		{`"bytes"`},
	}
	seeds := 6 * len(chains)
	if testing.Short() {
		seeds = len(chains)
	}
	for seed := range uint64(seeds) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r, codecs := rand.New(rand.NewPCG(seed, 3)), chains[seed%uint64(len(chains))]
			unit := fmt.Sprintf("[%d, 15, %d]", 8+r.IntN(20), 20+r.IntN(50))
			c := newAmendedChunk(t, unit, codecs...)
			if shape := c.array.Shape; r.IntN(3) == 0 {
				c = newAmendedChunk(t, fmt.Sprintf("[%d, 45, %d]", shape[0], shape[2]), sharding(unit, []string{"start", "end"}[r.IntN(2)], codecs...))
			}
			for range 30 {
				region := Whole(slices.Clone(c.array.Shape))
				for axis, size := range c.array.Shape {
					if axis == 0 && r.IntN(10) > 0 || r.IntN(3) == 0 {
						region.Start[axis] = r.Int64N(size)
						region.Count[axis] = 1 + r.Int64N(min(size-region.Start[axis], 3))
					}
				}
				values := noisy(r, region.Count)
				if choice := r.IntN(6); choice < 3 {
					values.Fill(Whole(region.Count), [][]byte{c.array.Fill, c.array.Fill, {1, 1, 1, 1}}[choice])
				}
				c.write(region, values)
				c.check()
			}
		})
	}
}

func TestChunkWhoseSlicesAllBecomeFillIsLeftOut(t *testing.T) {
	r, c, step := rand.New(rand.NewPCG(1, 2)), newAmendedChunk(t, "[64, 32, 64]", amendedCodecs["zstd"]...), []int64{1, 32, 64}
	fill := NewBlock(step, 4)
	fill.Fill(Whole(step), c.array.Fill)
	for i, values := range []*Block{noisy(r, step), noisy(r, step), fill, fill} {
		c.write(Box([]int64{int64(i % 2), 0, 0}, step), values)
	}
	assert.Nil(t, c.stored)
}
