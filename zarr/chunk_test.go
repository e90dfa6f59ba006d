package zarr

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/fault"
)

func v3Doc(dataType, fill, chunks string, codecs ...string) string {
	return fmt.Sprintf(`{"zarr_format": 3, "node_type": "array", "shape": %[3]s, "data_type": %[1]s, "fill_value": %[2]s,
		"chunk_grid": {"name": "regular", "configuration": {"chunk_shape": %[3]s}},
		"chunk_key_encoding": {"name": "default"}, "codecs": [%[4]s]}`, dataType, fill, chunks, strings.Join(codecs, ", "))
}

func v2Doc(dtype, fill, chunks, order string, filters ...string) string {
	return fmt.Sprintf(`{"zarr_format": 2, "shape": %[3]s, "chunks": %[3]s, "dtype": %[1]s, "fill_value": %[2]s,
		"order": %[4]q, "compressor": null, "filters": [%[5]s]}`, dtype, fill, chunks, order, strings.Join(filters, ", "))
}

func sharding(inner, location string, codecs ...string) string {
	return string(spellExtension("sharding_indexed", `"chunk_shape": %s, "index_location": %q, "codecs": [%s], "index_codecs": ["bytes", "crc32c"]`,
		inner, location, strings.Join(codecs, ", ")))
}

func transposing(order string) string {
	return string(spellExtension("transpose", `"order": %s`, order))
}

const bigEndian = `{"name": "bytes", "configuration": {"endian": "big"}}`

func nameOf(doc string) string {
	if strings.Contains(doc, `"node_type"`) {
		return V3Document
	}
	return V2Array
}

func mustParse(t testing.TB, doc string) *Array {
	t.Helper()
	a, err := ParseArray(nameOf(doc), []byte(doc))
	require.NoError(t, err)
	return a
}

func openBytes(a *Array, stored []byte) *Chunk {
	if stored == nil {
		return a.form.Open(nil, 0)
	}
	return a.form.Open(bytes.NewReader(stored), int64(len(stored)))
}

// rewrite stores new cells for some units, and returns nil if the chunk is left out.
func rewrite(a *Array, old *Chunk, cells map[int64]*Block) ([]byte, error) {
	var units []int64
	for unit := range Cells(a.form.UnitCount) {
		if cells[unit] != nil {
			units = append(units, unit)
		}
	}
	encoded, err := a.form.Rewrite(context.Background(), old, units, func(unit int64, dst *Block) error {
		Copy(dst, Whole(a.form.Unit), cells[unit], Whole(a.form.Unit))
		return nil
	}, semaphore.NewWeighted(3))
	if err != nil {
		return nil, err
	}
	defer encoded.Release()
	if encoded.Empty() {
		return nil, nil
	}
	var stored bytes.Buffer
	_, err = encoded.WriteTo(&stored)
	return stored.Bytes(), err
}

func mustRewrite(t testing.TB, a *Array, old *Chunk, cells map[int64]*Block) []byte {
	t.Helper()
	stored, err := rewrite(a, old, cells)
	require.NoError(t, err)
	return stored
}

func randomUnits(a *Array) map[int64]*Block {
	rng, cells := rand.New(rand.NewPCG(5, 5)), map[int64]*Block{}
	for unit := range Cells(a.form.UnitCount) {
		cells[unit] = randomBlock(rng, a.form.Unit, a.Type.Size)
	}
	return cells
}

func fillUnit(a *Array) *Block {
	b := NewBlock(a.form.Unit, a.Type.Size)
	b.Fill(Whole(a.form.Unit), a.Fill)
	return b
}

func readUnit(t testing.TB, c *Chunk, unit int64) []byte {
	t.Helper()
	b := NewBlock(c.form.Unit, c.form.array.Type.Size)
	require.NoError(t, c.ReadUnit(unit, b))
	return wireOf(b)
}

var layouts = []string{
	v3Doc(`"int16"`, "7", "[]", `"bytes"`),
	v3Doc(`"complex64"`, "[1, 2]", "[3, 4, 2]", transposing("[2, 0, 1]"), bigEndian, `"zstd"`, `"crc32c"`),
	v3Doc(`"uint8"`, "1", "[4, 6]", sharding("[2, 2]", "end", `"bytes"`)),
	v3Doc(`"string"`, `"?"`, "[4, 6]", sharding("[2, 3]", "start", transposing("[1, 0]"), `"vlen-utf8"`, `"gzip"`)),
	v3Doc(`"int32"`, "0", "[4, 6, 2]", transposing("[1, 2, 0]"),
		sharding("[3, 2, 2]", "start", transposing("[1, 0, 2]"), sharding("[1, 3, 1]", "end", bigEndian), `"zstd"`), `"crc32c"`),
	v2Doc(`">i2"`, "3", "[3, 5]", "F", `{"id": "delta", "dtype": ">i2", "astype": "<i4"}`, `{"id": "zlib"}`),
	v2Doc(`[["a", ">u2"], ["b", "|S3"], ["c", "<f4"]]`, `"AAFhYmMAAAAA"`, "[3, 2]", "F"),
	v2Doc(`"|O"`, `""`, "[2, 2]", "C", `{"id": "vlen-bytes"}`),
}

func TestRewritesAgreeWithAModel(t *testing.T) {
	rng := rand.New(rand.NewPCG(6, 6))
	for _, doc := range layouts {
		a := mustParse(t, doc)
		require.NoError(t, a.Unmergeable())
		var stored []byte
		model, units := map[int64]*Block{}, Cells(a.form.UnitCount)
		for range 60 {
			cells, touched, filled := map[int64]*Block{}, rng.IntN(4), rng.IntN(3)
			for unit := range units {
				if model[unit] == nil {
					model[unit] = fillUnit(a)
				}
				if rng.IntN(3) < touched {
					if cells[unit] = randomBlock(rng, a.form.Unit, a.Type.Size); rng.IntN(2) < filled {
						cells[unit] = fillUnit(a)
					}
					model[unit] = cells[unit]
				}
			}
			stored = mustRewrite(t, a, openBytes(a, stored), cells)
			chunk, allFill := openBytes(a, stored), true
			for unit := range units {
				require.Equal(t, wireOf(model[unit]), readUnit(t, chunk, unit), doc)
				allFill = allFill && model[unit].IsAll(a.Fill)
			}
			require.Equal(t, allFill, stored == nil, doc)
			require.NoError(t, chunk.Check())
		}
	}
}

type watchedReader struct {
	io.ReaderAt
	reads, bytes int
	failure      error
}

func (w *watchedReader) ReadAt(dst []byte, offset int64) (int, error) {
	if w.failure != nil {
		return 0, w.failure
	}
	w.reads, w.bytes = w.reads+1, w.bytes+len(dst)
	return w.ReaderAt.ReadAt(dst, offset)
}

func TestAShardIsReadOnlyWhereNeeded(t *testing.T) {
	a := mustParse(t, v3Doc(`"uint8"`, "0", "[800]", sharding("[100]", "end", `"bytes"`)))
	cells := randomUnits(a)
	stored := mustRewrite(t, a, nil, cells)
	r := &watchedReader{ReaderAt: bytes.NewReader(stored), failure: fault.Unavailable.Errorf("request: %w", io.EOF)}
	chunk := a.form.Open(r, int64(len(stored)))

	require.Equal(t, fault.Unavailable, fault.KindOf(chunk.Check()))
	require.Equal(t, stored, mustRewrite(t, a, chunk, cells), "a shard that is all new needs no old one")

	r.failure = nil
	readUnit(t, chunk, 2)
	readUnit(t, chunk, 5)
	require.Equal(t, []int{3, 8*16 + 4 + 200}, []int{r.reads, r.bytes})

	r.reads = 0
	require.Equal(t, stored, mustRewrite(t, a, chunk, map[int64]*Block{3: cells[3]}))
	require.Equal(t, 2, r.reads, "neighbours are copied in one read")
}

func TestUntouchedUnitsAreCopiedWithoutDecoding(t *testing.T) {
	a := mustParse(t, v3Doc(`"uint8"`, "0", "[8]", sharding("[4]", "end", `"bytes"`, `"crc32c"`)))
	cells := randomUnits(a)
	stored := mustRewrite(t, a, nil, cells)
	stored[0]++
	require.Equal(t, stored, mustRewrite(t, a, openBytes(a, stored), map[int64]*Block{1: cells[1]}))
	require.ErrorIs(t, openBytes(a, stored).Check(), fault.Damaged)
}

func TestALargeShardSpillsToAFile(t *testing.T) {
	a := mustParse(t, v3Doc(`"uint8"`, "0", "[50331648]", sharding("[2097152]", "start", `"bytes"`)))
	cells := map[int64]*Block{}
	for unit := range int64(24) {
		cells[unit] = &Block{Shape: a.form.Unit, ItemSize: 1, Data: bytes.Repeat([]byte{byte(unit), 1}, 1<<20)}
	}
	chunk := openBytes(a, mustRewrite(t, a, nil, cells))
	for unit, b := range cells {
		require.True(t, bytes.Equal(b.Data, readUnit(t, chunk, unit)))
	}
	t.Setenv("TMPDIR", t.TempDir()+"/missing")
	_, err := rewrite(a, nil, cells)
	require.ErrorContains(t, err, "TMPDIR")
}

func TestRewriteStopsAtAFailureAndReturnsItsCores(t *testing.T) {
	a, cores, failure := mustParse(t, layouts[2]), semaphore.NewWeighted(2), errors.New("no cells")
	_, err := a.form.Rewrite(t.Context(), nil, []int64{0, 1, 2, 3, 4}, func(int64, *Block) error { return failure }, cores)
	require.ErrorIs(t, err, failure)
	require.True(t, cores.TryAcquire(2))
}

func TestTruncatedChunksAreDamaged(t *testing.T) {
	for _, doc := range layouts {
		a := mustParse(t, doc)
		stored := mustRewrite(t, a, nil, randomUnits(a))
		for size := range stored {
			require.ErrorIs(t, openBytes(a, stored[:size]).Check(), fault.Damaged, "%d bytes of %s", size, doc)
			require.ErrorIs(t, a.form.Open(bytes.NewReader(stored[:size]), int64(len(stored))).Check(), fault.Damaged)
		}
	}
}

func TestAChunkOfHugeSizeIsNotRead(t *testing.T) {
	r := &watchedReader{failure: errors.New("read")}
	for _, doc := range layouts[:2] {
		require.ErrorIs(t, mustParse(t, doc).form.Open(r, math.MaxInt64).Check(), fault.Damaged)
	}
}

func TestChunksOfANullFillAreAlwaysStored(t *testing.T) {
	for _, doc := range []string{v2Doc(`"<f4"`, "null", "[2]", "C"), v2Doc(`"|O"`, "0", "[2]", "C", `{"id": "vlen-utf8"}`)} {
		a := mustParse(t, doc)
		require.NotEmpty(t, mustRewrite(t, a, nil, map[int64]*Block{0: fillUnit(a)}))
	}
}

func TestBitroundIsIdempotentAndSparesTheFill(t *testing.T) {
	a := mustParse(t, v2Doc(`"<f4"`, "-9999", "[1000]", "C", `{"id": "bitround", "keepbits": 3}`))
	cells := randomUnits(a)
	b := cells[0]
	b.SetItem(0, a.Fill)
	storeWord(b.Item(1), 4, floatBits(1.2, 4))
	stored := mustRewrite(t, a, nil, cells)
	for range 2 {
		a.Quantize(b)
		require.Equal(t, b.Data, stored)
	}
	require.Equal(t, a.Fill, b.Item(0))
	require.Equal(t, floatBits(1.25, 4), loadWord(b.Item(1), 4))
}

func TestCellsThatReadersChokeOnAreRefused(t *testing.T) {
	for _, c := range []struct{ doc, good, bad string }{
		{v3Doc(`"string"`, `""`, "[1]", `"vlen-utf8"`), "\x02\x00\x00\x00ö", "\x01\x00\x00\x00\xf6"},
		{v3Doc(`"bool"`, "false", "[1]", `"bytes"`), "\x01", "\x02"},
		{v2Doc(`[["n", "|u1"], ["s", ">U1"]]`, "null", "[1]", "C"), "\xffa\x00\x00\x00", "\xff\x00\x00\x00a"},
	} {
		a := mustParse(t, c.doc)
		for wire, want := range map[string]error{c.good: nil, c.bad: fault.Invalid} {
			b, err := ParseBlock(a.form.Unit, a.Type.Size, []byte(wire))
			require.NoError(t, err)
			require.ErrorIs(t, a.CheckCells(b), want)
		}
	}
}

func TestOneBadCellIsFoundWhereverItIs(t *testing.T) {
	const cells = 75
	for _, c := range []struct{ dataType, good, bad string }{
		{`"|b1"`, "\x01", "\x02"}, {`"|b1"`, "\x00", "\x80"},
		{`"<U1"`, "\xff\xff\x10\x00", "\x00\x00\x11\x00"}, {`"<U1"`, "\x00\xf6\x01\x00", "a\x00\x00\x01"},
	} {
		a := mustParse(t, v2Doc(c.dataType, "null", fmt.Sprintf("[%d]", cells), "C"))
		check := func(wire string) error {
			b, err := ParseBlock(a.form.Unit, a.Type.Size, []byte(wire))
			require.NoError(t, err)
			return a.CheckCells(b)
		}
		require.NoError(t, check(strings.Repeat(c.good, cells)))
		for at := range cells {
			require.ErrorIs(t, check(strings.Repeat(c.good, at)+c.bad+strings.Repeat(c.good, cells-1-at)), fault.Invalid)
		}
	}
}
