// Command owner measures what the single owner spends on a compaction in parts, and scales that to 10 TB on S3.
//
// It spools a million pieces into a simulated bucket, in the proportions of the projection in docs/cluster.md. The
// pieces are tiny, since the owner never reads one. It counts the owner's CPU time and requests.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime/pprof"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/spool"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	location = "data.zarr"
	// These are the projection's.
	piecesInWrite, piecesInChunk, writesInJob = 16, 64, 19_000
	projectedPieces, projectedBundles         = 153e6, 2344
	requestTime, bulkDeleteTime               = 20 * time.Millisecond, time.Second
	target                                    = 15 * time.Minute
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// direct is the spoolers' way to an owner in this process.
type direct struct{ *engine.Engine }

func (d direct) Head(context.Context) (*manifest.Snapshot, error) { return d.Engine.Head(), nil }

func (d direct) Summon(ctx context.Context, done func() (bool, error)) error {
	for {
		if over, err := done(); over || err != nil {
			return err
		}
		if err := d.Ingest(ctx); err != nil {
			return err
		}
	}
}

func start(bucket *simbucket.Bucket, folder string) (_ *engine.Engine, leave func()) {
	store := bucket.Open(location)
	claim := must(engine.Take(ctx, store, owner.Options{LogDir: folder, Lease: time.Hour}))
	e := must(engine.Open(ctx, store, claim, engine.Options{}))
	return e, func() { check(errors.Join(e.Close(), claim.Release(ctx))) }
}

// spoolAll makes the array, and leaves a spooled job for each worker in the inbox, which no owner has seen.
func spoolAll(bucket *simbucket.Bucket, folder string, writes int64) {
	e, leave := start(bucket, folder)
	documents := must(zarr.Spec{Shape: []int64{writes, piecesInWrite}, Chunks: []int64{piecesInChunk, 1}, DataType: "uint8"}.Documents())
	create := &api.Op{Kind: &api.Op_PutDocument{PutDocument: &api.PutDocument{Key: zarr.V3Document, Document: documents[zarr.V3Document], Mode: api.PutDocument_MODE_CREATE}}}
	check(must(must(e.Write(ctx, &api.WriteRequest{Session: make([]byte, 16), Counter: 1, Ops: []*api.Op{create}})).Wait()).Outcome.Err())
	must(e.Compact(ctx, nil, nil))
	leave()
	workers := (writes + writesInJob - 1) / writesInJob
	for worker := range workers {
		stream := must(spool.NewSpooler(ctx, bucket.Open(location), direct{e})).Stream()
		job := stream.Add(ctx, &api.WriteRequest{Control: &api.WriteRequest_BeginJob{BeginJob: "job"}}).Job
		for row := worker; row < writes; row += workers {
			cells := &api.PutCells{Selection: &api.Selection{Start: []int64{row, 0}, Count: []int64{1, piecesInWrite}}}
			op := &api.Op{Kind: &api.Op_PutCells{PutCells: cells}, DataSize: piecesInWrite}
			check(stream.Add(ctx, &api.WriteRequest{Job: job, Ops: []*api.Op{op}, Data: []byte("sixteen of cells")}).Err())
		}
		check(stream.Add(ctx, &api.WriteRequest{Control: &api.WriteRequest_CommitJob{CommitJob: job}}).Err())
	}
}

// growth says what the number of some requests follows.
type growth int

const (
	withPieces growth = iota
	withBundles
	fixed
)

// class is requests that take the same time, and of which the owner has the same number under way.
type class struct {
	name   string
	time   time.Duration
	atOnce float64
	growth growth
}

var (
	copies       = class{"copies", requestTime, 256, withPieces}
	bulkDeletes  = class{"deletes of 1,000 frames", bulkDeleteTime, 64, withPieces}
	inboxReads   = class{"reads and listings of the inbox", requestTime, 16, withPieces}
	bundleReads  = class{"reads of bundles", requestTime, 1, withBundles}
	bundleWrites = class{"writes and deletes of bundles", requestTime, 64, withBundles}
	listings     = class{"tables, and other listings", requestTime, 1, withPieces}
	others       = class{"opening, leaving and polling", requestTime, 1, fixed}
)

func classOf(request simbucket.Request) class {
	switch {
	case request.Kind == simbucket.Copy:
		return copies
	case strings.Contains(request.Key, "/frames/") && request.Kind == simbucket.Delete:
		return bulkDeletes
	case strings.Contains(request.Key, "/inbox/") && !request.Kind.Mutates():
		return inboxReads
	case strings.Contains(request.Key, "/plan/") && request.Kind.Mutates():
		return bundleWrites
	case strings.Contains(request.Key, "/plan/"):
		return bundleReads
	case strings.Contains(request.Key, "/tables/") || strings.Contains(request.Key, "/chunks/") || strings.HasPrefix(request.Key, location+"/"):
		return listings
	}
	return others
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// measure returns the owner's CPU time and requests, and the number of bundles.
func measure(bucket *simbucket.Bucket, folder string) (cpu time.Duration, counts map[class]float64, bundles uint64) {
	var mu sync.Mutex
	view, counts := bucket.View(), map[class]float64{}
	view.SetHook(func(request simbucket.Request) error {
		mu.Lock()
		defer mu.Unlock()
		counts[classOf(request)]++
		return nil
	})
	began := cpuTime()
	e, leave := start(view, folder)
	bundles = must(e.Compact(ctx, &api.CompactRequest{Phase: api.CompactRequest_PHASE_PLAN}, nil)).Parts
	cpu = cpuTime() - began
	pprof.Do(ctx, pprof.Labels("who", "part"), func(ctx context.Context) { must(compactor.RunPart(ctx, bucket.Open(location), vfs.OS, 0, 1)) })
	began = cpuTime()
	if result := must(e.Compact(ctx, &api.CompactRequest{Phase: api.CompactRequest_PHASE_COMMIT}, nil)); result.ReusedKeys != result.ChangedKeys {
		log.Fatalf("the parts made only %d of %d chunks", result.ReusedKeys, result.ChangedKeys)
	}
	leave()
	return cpu + cpuTime() - began, counts, bundles
}

func main() {
	pieces := flag.Int64("pieces", 1_000_000, "how many pieces to spool")
	profile := flag.String("profile", "", "a file for a CPU profile")
	flag.Parse()
	folder := must(os.MkdirTemp("", "owner"))
	defer os.RemoveAll(folder)
	bucket := simbucket.New(simbucket.Options{})
	spoolAll(bucket, folder, *pieces/piecesInWrite)
	if *profile != "" {
		check(pprof.StartCPUProfile(must(os.Create(*profile))))
		defer pprof.StopCPUProfile()
	}
	cpu, counts, bundles := measure(bucket, folder)

	scale := projectedPieces / float64(*pieces)
	total := time.Duration(float64(cpu) * scale)
	fmt.Printf("%-34s %9.1f µs a piece %19s\n", "CPU, as if on one core", cpu.Seconds()*1e6/float64(*pieces), total.Round(time.Second))
	for _, c := range []class{copies, bulkDeletes, inboxReads, bundleReads, bundleWrites, listings, others} {
		projected := counts[c] * map[growth]float64{withPieces: scale, withBundles: projectedBundles / float64(bundles), fixed: 1}[c.growth]
		spent := time.Duration(projected / c.atOnce * float64(c.time))
		fmt.Printf("%-34s %9.0f, or %9.0f in all %8s\n", c.name, counts[c], projected, spent.Round(time.Second))
		total += spent
	}
	fmt.Printf("the owner's share of 10 TB on S3: %s (target: %s)\n", total.Round(time.Second), target)
}
