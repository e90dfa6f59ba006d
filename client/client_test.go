package client_test

import (
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func dims(lengths ...int64) []int64 { return lengths }

func span(start, stop int64) zarr.Region { return zarr.Box(dims(start), dims(stop-start)) }

func open(t testing.TB, location string, options ...client.Option) *client.Store {
	store, err := zarrjournal.Open(t.Context(), location, options...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, store.Close(context.Background())) })
	return store
}

func fresh(t testing.TB, options ...client.Option) *client.Store {
	return open(t, filepath.Join(t.TempDir(), "data.zarr"), options...)
}

func create[T client.Element](t testing.TB, in client.Scope, path string, spec zarr.Spec) *client.Array[T] {
	array, err := client.CreateArray[T](t.Context(), in, path, spec)
	require.NoError(t, err)
	return array
}

func readAll[T client.Element](t testing.TB, in client.Scope, path string) []T {
	array, err := client.OpenArray[T](t.Context(), in, path)
	require.NoError(t, err)
	values, err := array.Read(t.Context(), zarr.Whole(array.Shape()))
	require.NoError(t, err)
	return values
}

// compacted compacts, and pins the result.
func compacted(t testing.TB, store *client.Store) *client.Snapshot {
	_, err := store.Compact(t.Context())
	require.NoError(t, err)
	snapshot, err := store.At(t.Context(), client.Latest)
	require.NoError(t, err)
	return snapshot
}

func apply(t testing.TB, tree *client.Tree, ops ...client.Op) client.Result {
	result, err := tree.Apply(t.Context(), ops...)
	require.NoError(t, err)
	return result
}

func roundTrip[T client.Element](t *testing.T, store *client.Store, path, dataType string, values ...T) {
	array := create[T](t, store, path, zarr.Spec{Shape: dims(2), Chunks: dims(3), DataType: dataType})
	require.NoError(t, array.Write(t.Context(), span(0, 2), values))
	assert.Equal(t, values, readAll[T](t, store, path))
	assert.Equal(t, values, readAll[T](t, compacted(t, store), path))
}

func TestEveryKindOfElementComesBack(t *testing.T) {
	store := fresh(t)
	roundTrip(t, store, "bool", "", false, true)
	roundTrip[uint8](t, store, "uint8", "", 1, 255)
	roundTrip[int16](t, store, "int16", "", -1, 258)
	roundTrip[complex64](t, store, "complex64", "", 1i, 2)
	roundTrip(t, store, "deep/er/string", "", "", "größer")
	roundTrip(t, store, "bytes", "", []byte{0, 255}, []byte{})
	roundTrip[client.Raw](t, store, "half", "float16", 0, 0x3c, 0, 0xc0)
	paths, err := store.Arrays(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []string{"bool", "bytes", "complex64", "deep/er/string", "half", "int16", "uint8"}, paths)
	assert.FileExists(t, filepath.Join(store.Location(), "deep/er/zarr.json"))

	scalar := create[int32](t, fresh(t), "/", zarr.Spec{})
	require.NoError(t, scalar.Write(t.Context(), zarr.Region{}, []int32{5}))
	values, err := scalar.Read(t.Context(), zarr.Region{})
	require.NoError(t, err)
	assert.Equal(t, []int32{5}, values)
}

// The arrays are large enough for writes and reads to take several frames.
func TestWritesOfEveryFormAgreeWithMemory(t *testing.T) {
	t.Run("numbers", func(t *testing.T) { agreesWithMemory(t, dims(1500, 1300), (*rand.Rand).Int64) })
	t.Run("strings", func(t *testing.T) {
		long := strings.Repeat("abcdefg", 100_000)
		agreesWithMemory(t, dims(40, 30), func(r *rand.Rand) string { return long[r.IntN(7):][:r.IntN(1<<r.IntN(19))] })
	})
}

func agreesWithMemory[T interface {
	client.Element
	comparable
}](t *testing.T, shape []int64, draw func(*rand.Rand) T) {
	ctx, store, random := t.Context(), fresh(t), rand.New(rand.NewPCG(1, 2))
	array := create[T](t, store, "u", zarr.Spec{Shape: shape, Chunks: dims(shape[0]/3+1, shape[1]/4+1), Compressor: "none"})
	model, writer := make([]T, zarr.Cells(shape)), store.Writer()
	for round := range 8 {
		var region zarr.Region
		for _, length := range shape {
			start, step := random.Int64N(length/8), 1+random.Int64N(3)/2
			region.Start, region.Step = append(region.Start, start), append(region.Step, step)
			region.Count = append(region.Count, (length-start)/step-random.Int64N(length/8))
		}
		var values []T
		var points [][]int64
		one := draw(random)
		zarr.Runs(shape, region, func(first, count int) {
			for i := first; i < first+count; i++ {
				if model[i] = one; round%6 != 1 {
					model[i] = draw(random)
				}
				if values = append(values, model[i]); round == 2 {
					points = append(points, zarr.Unravel(int64(i), shape))
				}
			}
		})
		op := array.Put(region, values)
		if round%6 == 1 {
			op = array.PutValue(region, one)
		} else if round == 2 {
			op = array.PutPoints(points, values)
		}
		if round%4 == 3 {
			require.NoError(t, errors.Join(writer.Add(ctx, op), writer.Flush(ctx)))
		} else {
			apply(t, store.Tree, op)
		}
		got, err := array.Read(ctx, region)
		require.NoError(t, err)
		require.True(t, slices.Equal(values, got), "round %d", round)
		if round == 2 {
			got, err = array.ReadPoints(ctx, points)
			require.NoError(t, err)
			require.True(t, slices.Equal(values, got))
		}
	}
	require.NoError(t, writer.Close(ctx))
	for _, in := range []client.Scope{store, compacted(t, store)} {
		array, err := client.OpenArray[T](ctx, in, "u")
		require.NoError(t, err)
		scanned := make([]T, len(model))
		require.NoError(t, array.Scan(ctx, zarr.Whole(shape), func(at zarr.Region, values []T) error {
			zarr.Runs(shape, at, func(first, count int) { values = values[copy(scanned[first:first+count], values):] })
			return nil
		}))
		require.True(t, slices.Equal(model, scanned))
	}
}

func TestBadInputIsRefusedAndChangesNothing(t *testing.T) {
	ctx, store := t.Context(), fresh(t)
	spec := zarr.Spec{Shape: dims(4), Chunks: dims(2)}
	u, gone, text := create[int32](t, store, "u", spec), create[int32](t, store, "gone", spec), create[string](t, store, "text", spec)
	require.NoError(t, store.Delete(ctx, "gone"))
	create[int32](t, store, "gone", spec)
	snapshot, good, broken := compacted(t, store), u.Put(span(0, 1), []int32{1}), fault.Unavailable.Errorf("the source broke")
	for i, c := range []struct {
		want error
		op   client.Op
	}{
		{fault.OutOfBounds, u.Put(span(3, 5), []int32{1, 2})},
		{fault.OutOfBounds, u.Put(span(-1, 0), []int32{1})},
		{fault.OutOfBounds, u.PutPoints([][]int64{{4}}, []int32{1})},
		{fault.Invalid, u.Put(span(0, 2), []int32{1})},
		{fault.Invalid, u.Put(span(2, 1), nil)},
		{fault.Invalid, u.Put(zarr.Whole(dims(1, 1)), []int32{1})},
		{fault.Invalid, u.PutPoints([][]int64{{0, 0}}, []int32{1})},
		{fault.Invalid, u.PutValue(span(0, 2), 1, 2)},
		{fault.Invalid, u.PutShape(dims(-1))},
		{fault.Invalid, text.Put(span(0, 1), []string{"\xff"})},
		{fault.Invalid, client.Append(u.Rows(1, []int32{1}))},
		{fault.Invalid, client.Append(u.Rows(0, []int32{1}), text.Rows(0, []string{"a", "b"}))},
		{fault.Invalid, client.Delete("../u")},
		{fault.Stale, gone.Put(span(0, 1), []int32{1})},
		{broken, client.Stream(func(yield func(client.Op, error) bool) { yield(client.Op{}, broken) })},
	} {
		_, err := store.Apply(ctx, good, c.op)
		assert.ErrorIs(t, err, c.want, "case %d", i)
	}
	_, err := snapshot.Apply(ctx, good)
	assert.ErrorIs(t, err, fault.Denied)
	_, err = client.OpenArray[float32](ctx, store, "u")
	assert.ErrorContains(t, err, "holds int32, not float32")
	_, err = client.CreateArray[int8](ctx, store, "v", zarr.Spec{DataType: "int16"})
	assert.ErrorIs(t, err, fault.Invalid)
	_, err = u.Read(ctx, span(0, 1<<50))
	assert.ErrorIs(t, err, fault.OutOfBounds)
	assert.ErrorIs(t, gone.Refresh(ctx), fault.Stale)
	assert.Equal(t, snapshot.Version(), compacted(t, store).Version())

	require.NoError(t, store.Close(ctx))
	assert.ErrorContains(t, u.Write(ctx, span(0, 1), []int32{1}), "closed")
}

func TestAWriterKeepsOrderAndItsFirstError(t *testing.T) {
	ctx, store := t.Context(), fresh(t)
	u := create[int64](t, store, "u", zarr.Spec{Shape: dims(100), Chunks: dims(30)})
	writer, want, value := store.Writer(), make([]int64, 100), []int64{0}
	for i := range int64(10_000) {
		value[0], want[i%100] = i, i
		require.NoError(t, writer.Add(ctx, u.Put(span(i%100, i%100+1), value)))
	}
	for _, key := range []string{"once", "", "once"} {
		require.NoError(t, writer.Add(ctx, u.PutValue(span(0, 1), -1-int64(len(key))), client.Key(key)))
	}
	want[0] = -1
	require.ErrorIs(t, writer.Add(ctx, u.Put(span(0, 2), value)), fault.Invalid)
	require.NoError(t, writer.Flush(ctx))
	assert.Equal(t, want, readAll[int64](t, store, "u"))
	status, err := store.Status(ctx)
	require.NoError(t, err)
	assert.Less(t, status.WaitingWrites, uint64(20), "small writes share messages")

	require.NoError(t, writer.Add(ctx, u.Put(span(100, 101), value)))
	assert.ErrorIs(t, writer.Flush(ctx), fault.OutOfBounds)
	assert.ErrorIs(t, writer.Add(ctx, u.Put(span(0, 1), value)), fault.OutOfBounds)
	assert.ErrorIs(t, writer.Close(ctx), fault.OutOfBounds)
	require.NoError(t, u.Write(ctx, span(0, 1), value))
}

func TestAttributesKeepWhatPythonWrote(t *testing.T) {
	const attributes = `{"z": [NaN, -Infinity], "big": 9007199254740993, "word": "NaN", "old": 1}`
	for _, documents := range []map[string]string{
		{".zgroup": `{"zarr_format": 2}`, ".zattrs": "\ufeff" + attributes},
		{"zarr.json": `{"zarr_format": 3, "node_type": "group", "attributes": ` + attributes + `}`},
	} {
		ctx, location := t.Context(), filepath.Join(t.TempDir(), "data.zarr")
		require.NoError(t, os.Mkdir(location, 0o755))
		for name, text := range documents {
			require.NoError(t, os.WriteFile(filepath.Join(location, name), []byte(text), 0o644))
		}
		store := open(t, location)
		require.NoError(t, store.SetAttributes(ctx, "/", map[string]any{"new": "<b>"}, "old"))
		require.NoError(t, store.CreateGroup(ctx, "g", map[string]any{"a": true}))
		u := create[int8](t, store, "g/h/u", zarr.Spec{})
		assert.Equal(t, 4-len(documents), u.Info().Format)
		require.NoError(t, store.SetAttributes(ctx, "g/h/u", map[string]any{"units": "m"}))
		assert.ErrorIs(t, store.SetAttributes(ctx, "nope", nil), fault.NotFound)

		snapshot := compacted(t, store)
		for path, want := range map[string]map[string]any{
			"":  {"z": []any{json.Number("NaN"), json.Number("-Infinity")}, "big": json.Number("9007199254740993"), "word": "NaN", "new": "<b>"},
			"g": {"a": true}, "g/h": {}, "g/h/u": {"units": "m"},
		} {
			got, err := snapshot.Attributes(ctx, path)
			require.NoError(t, err)
			assert.Equal(t, want, got)
		}
	}
}

func BenchmarkWriteMebibytes(b *testing.B) {
	const cells, rows = 1 << 18, 64
	for _, name := range []string{"one by one", "pipelined"} {
		b.Run(name, func(b *testing.B) {
			ctx, store := b.Context(), fresh(b, client.WithoutCompaction())
			u := create[float32](b, store, "u", zarr.Spec{Shape: dims(rows+1, cells), Chunks: dims(rows+1, cells/rows)})
			values, writer := make([]float32, cells), store.Writer()
			b.SetBytes(4 * cells)
			b.ResetTimer()
			for i := range int64(b.N) {
				if op := u.Put(zarr.Box(dims(i%rows, 0), dims(1, cells)), values); name == "pipelined" {
					require.NoError(b, writer.Add(ctx, op))
				} else {
					apply(b, store.Tree, op)
				}
			}
			require.NoError(b, writer.Close(ctx))
		})
	}
}
