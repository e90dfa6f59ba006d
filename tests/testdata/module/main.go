// Command tiles has 16 workers each write a tile that straddles chunks, from a module of its own.
package main

import (
	"context"
	"errors"
	"log"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func main() {
	if err := run(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, location string) (err error) {
	store, err := zarrjournal.Open(ctx, location)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(ctx)) }()
	u, err := client.CreateArray[int64](ctx, store, "u", zarr.Spec{Shape: []int64{12, 12}, Chunks: []int64{5, 5}})
	if err != nil {
		return err
	}
	var workers errgroup.Group
	for worker := range int64(16) {
		row, column, values := worker/4*3, worker%4*3, make([]int64, 9)
		for i := range int64(9) {
			values[i] = (row+i/3)*12 + column + i%3 + 1
		}
		workers.Go(func() error { return u.Write(ctx, zarr.Box([]int64{row, column}, []int64{3, 3}), values) })
	}
	return workers.Wait()
}
