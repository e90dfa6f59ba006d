// Command demo has eight processes fill one array with regions that ignore its chunks, compacts,
// and checks every cell through a pinned read. No service runs, and nobody takes a lock.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	writers = 8
	side    = 4096
)

var (
	whole  = zarr.Whole([]int64{side, side})
	chunks = []int64{512, 512}
	tiles  = []int64{300, 700} // so that several writers share every chunk
)

func main() {
	location := flag.String("store", "", "a new store to write and keep (default a temporary one)")
	writer := flag.Int("writer", -1, "be this one of the writers")
	flag.Parse()
	var err error
	if *writer >= 0 {
		err = write(context.Background(), *location, *writer)
	} else {
		err = demonstrate(context.Background(), *location)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func demonstrate(ctx context.Context, location string) (err error) {
	if location == "" {
		folder, err := os.MkdirTemp("", "zarrjournal-demo-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(folder)
		location = filepath.Join(folder, "demo.zarr")
	}
	store, err := zarrjournal.Open(ctx, location)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(ctx)) }()
	if _, err := client.CreateArray[int32](ctx, store, "u", zarr.Spec{Shape: whole.Count, Chunks: chunks}); err != nil {
		return err
	}
	fmt.Printf("array    %v int32 (%d MiB), in chunks of %v\n", whole.Count, side*side*4>>20, chunks)

	began := time.Now()
	if err := runWriters(ctx, location); err != nil {
		return err
	}
	fmt.Printf("write    %5d ms  %d processes, %d durable regions of %v\n", time.Since(began).Milliseconds(), writers, whole.CountTiles(zarr.RegularGrid(tiles)), tiles)

	began = time.Now()
	compaction, err := store.Compact(ctx)
	if err != nil {
		return err
	}
	fmt.Printf("compact  %5d ms  version %d, %d keys\n", time.Since(began).Milliseconds(), compaction.Version, compaction.ChangedKeys)

	began = time.Now()
	if err := check(ctx, location); err != nil {
		return err
	}
	fmt.Printf("check    %5d ms  all %d cells are right\n", time.Since(began).Milliseconds(), side*side)
	return nil
}

func runWriters(ctx context.Context, location string) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	var group errgroup.Group
	for writer := range writers {
		process := exec.CommandContext(ctx, self, "-store", location, "-writer", strconv.Itoa(writer))
		process.Stderr = os.Stderr
		group.Go(process.Run)
	}
	return group.Wait()
}

// write gives each cell of every eighth tile its own index.
func write(ctx context.Context, location string, writer int) (err error) {
	store, err := zarrjournal.Open(ctx, location, client.WithoutCompaction())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, store.Close(ctx)) }()
	u, err := client.OpenArray[int32](ctx, store, "u")
	if err != nil {
		return err
	}
	var values []int32
	for coords, tile := range whole.Tiles(zarr.RegularGrid(tiles)) {
		if zarr.Ravel(coords, zarr.RegularGrid(tiles).Count(whole.Count))%writers != int64(writer) {
			continue
		}
		values = values[:0]
		zarr.Runs(whole.Count, tile.Region, func(first, count int) {
			for i := range count {
				values = append(values, int32(first+i))
			}
		})
		if err := u.Write(ctx, tile.Region, values); err != nil {
			return err
		}
	}
	return nil
}

func check(ctx context.Context, location string) error {
	history, err := client.OpenHistory(ctx, location)
	if err != nil {
		return err
	}
	defer history.Close()
	snapshot, err := history.At(ctx, client.Latest)
	if err != nil {
		return err
	}
	u, err := client.OpenArray[int32](ctx, snapshot, "u")
	if err != nil {
		return err
	}
	values, err := u.Read(ctx, whole)
	if err != nil {
		return err
	}
	for index, value := range values {
		if value != int32(index) {
			return fmt.Errorf("cell %v is %d, not %d", zarr.Unravel(int64(index), whole.Count), value, index)
		}
	}
	return nil
}
