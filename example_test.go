package zarrjournal_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Three workers write parts of the same two chunks. They could as well be processes.
func Example() {
	ctx := context.Background()
	folder := must(os.MkdirTemp("", "example"))
	defer os.RemoveAll(folder)

	store := must(zarrjournal.Open(ctx, filepath.Join(folder, "data.zarr")))
	u := must(client.CreateArray[int32](ctx, store, "u", zarr.Spec{Shape: []int64{9}, Chunks: []int64{5}}))
	var workers errgroup.Group
	for i := range int32(3) {
		workers.Go(func() error {
			return u.Write(ctx, zarr.Box([]int64{int64(3 * i)}, []int64{3}), []int32{i, i, i})
		})
	}
	check(workers.Wait())
	fmt.Println(must(u.Read(ctx, zarr.Whole(u.Shape()))))
	check(store.Close(ctx)) // compacts, so any Zarr reader now sees the same
	// Output: [0 0 0 1 1 1 2 2 2]
}

// Labels and data get the same offset, and a task that runs twice appends once.
func Example_append() {
	ctx, store, done := openTemporary()
	defer done()
	day := must(client.CreateArray[string](ctx, store, "day", zarr.Spec{Shape: []int64{0}, Chunks: []int64{100}}))
	rain := must(client.CreateArray[float32](ctx, store, "rain", zarr.Spec{Shape: []int64{0, 2}, Chunks: []int64{100, 2}}))
	for range 2 {
		rows := client.Append(day.Rows(0, []string{"Monday"}), rain.Rows(0, []float32{0.5, 3}))
		result := must(store.Apply(ctx, rows, client.Key("Monday")))
		fmt.Printf("%+v, repeated: %v\n", result.Appended, result.Repeated)
	}
	// Output:
	// [{Start:0 Count:1}], repeated: false
	// [{Start:0 Count:1}], repeated: true
}

// A Writer does not wait for each write to be durable.
func Example_pipeline() {
	ctx, store, done := openTemporary()
	defer done()
	u := must(client.CreateArray[int64](ctx, store, "u", zarr.Spec{Shape: []int64{1000}, Chunks: []int64{256}}))
	writer := store.Writer()
	for i := range int64(900) {
		check(writer.Add(ctx, u.Put(zarr.Box([]int64{i}, []int64{1}), []int64{i * i})))
	}
	check(writer.Close(ctx))
	fmt.Println(must(u.Missing(ctx)))
	// Output: [[900:1000]]
}

// Others see a job's writes only after its commit. A version never changes.
func Example_jobsAndVersions() {
	ctx, store, done := openTemporary()
	defer done()
	all := zarr.Whole([]int64{2})
	u := must(client.CreateArray[int8](ctx, store, "u", zarr.Spec{Shape: all.Count, Chunks: all.Count}))
	must(store.Compact(ctx, client.Message("empty")))
	must(store.Tag(ctx, "before", client.Latest))

	job := must(store.Job(ctx, "run-42"))
	must(job.Apply(ctx, u.PutValue(all, 7)))
	fmt.Println(must(u.Read(ctx, all)))
	check(job.Commit(ctx))
	fmt.Println(must(u.Read(ctx, all)))

	before := must(client.OpenArray[int8](ctx, must(store.At(ctx, "before")), "u"))
	fmt.Println(must(before.Read(ctx, all)))
	// Output:
	// [0 0]
	// [7 7]
	// [0 0]
}

func openTemporary() (context.Context, *client.Store, func()) {
	ctx := context.Background()
	folder := must(os.MkdirTemp("", "example"))
	store := must(zarrjournal.Open(ctx, filepath.Join(folder, "data.zarr")))
	return ctx, store, func() {
		check(store.Close(ctx))
		check(os.RemoveAll(folder))
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
