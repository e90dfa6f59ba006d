// Command goclient is the Go client's side of the Python benchmarks, which give it a task as a line of
// JSON on standard input. Its tests are a benchmark to profile with.
//
// A writer prints an empty line once it has the array open, waits for the end of its input, and prints
// another once its writes are durable. A reader prints its seconds.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"

	"golang.org/x/sys/unix"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const arrayPath = "u"

type task struct {
	Store string
	// Source is a file with all cells of the array.
	Source string
	// Reads makes this a reader's task.
	Reads           []zarr.Region
	Block           []int64
	Writer, Writers int
	Pipelined       bool
}

func main() {
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	var t task
	if err := json.NewDecoder(os.Stdin).Decode(&t); err != nil {
		return err
	}
	source, err := mapFile(t.Source)
	if err != nil {
		return err
	}
	if t.Reads == nil {
		return writeOnSignal(ctx, t.Store, share{source, t.Block, t.Writer, t.Writers, t.Pipelined})
	}
	spent, err := timeReads(ctx, t.Store, source, t.Reads)
	if err != nil {
		return err
	}
	fmt.Println(spent.Seconds())
	return nil
}

func writeOnSignal(ctx context.Context, location string, s share) error {
	store, err := client.Connect(ctx, location, client.WithoutCompaction())
	if err != nil {
		return err
	}
	array, err := client.OpenArray[client.Raw](ctx, store, arrayPath)
	if err != nil {
		return err
	}
	fmt.Println()
	if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
		return err
	}
	if err := s.write(ctx, store, array); err != nil {
		return err
	}
	fmt.Println()
	return store.Close(ctx)
}

func mapFile(name string) ([]byte, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	return unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED)
}
