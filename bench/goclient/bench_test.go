package main

import (
	"context"
	"flag"
	"os"
	"path/filepath"
	"runtime/debug"
	"runtime/metrics"
	"runtime/pprof"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/zarr"
)

var (
	scale   = flag.Int64("scale", 1, "divide every length by this")
	writers = flag.Int("writers", 4, "the number of writers, each with a connection")
)

// BenchmarkWorkloads runs the server and its writers in one process, through its sockets and with fsync, so
// cpu-s and peak-MiB include the writers. A profile has the label "phase" on what is not measured:
//
//	go test -bench Workloads/tiles/pipelined -run - -benchtime 3x -cpuprofile cpu.prof ./bench/...
//	go tool pprof -tagignore phase=untimed -relative_percentages -top cpu.prof
func BenchmarkWorkloads(b *testing.B) {
	for _, w := range workloads {
		b.Run(w.name, func(b *testing.B) {
			w := w.shrunk(*scale)
			var source []byte
			untimed(b, func() { source = w.cells(b) })
			b.Run("durable", func(b *testing.B) { benchmark(b, w, source, false) })
			b.Run("pipelined", func(b *testing.B) { benchmark(b, w, source, true) })
		})
	}
}

func TestWorkloadsReadBack(t *testing.T) {
	for _, w := range workloads {
		w = w.shrunk(16)
		t.Run(w.name, func(t *testing.T) { assert.NotZero(t, fill(t, w, w.cells(t), true).stored) })
	}
}

func benchmark(b *testing.B, w workload, source []byte, pipelined bool) {
	var total outcome
	for b.Loop() {
		one := fill(b, w, source, pipelined)
		total = outcome{total.acked + one.acked, total.done + one.done, total.cpu + one.cpu, max(total.peak, one.peak), one.stored}
	}
	b.ReportMetric(0, "ns/op") // which would include setting up and checking
	b.ReportMetric(total.acked.Seconds()/float64(b.N), "acked-s")
	b.ReportMetric(total.done.Seconds()/float64(b.N), "done-s")
	b.ReportMetric(total.cpu.Seconds()/float64(b.N), "cpu-s")
	b.ReportMetric(float64(total.peak)/(1<<20), "peak-MiB")
	b.ReportMetric(float64(total.stored)/(1<<20), "stored-MiB")
}

type outcome struct {
	acked, done, cpu time.Duration
	peak, stored     uint64
}

// fill writes a new store, compacts it and checks every cell.
func fill(t testing.TB, w workload, source []byte, pipelined bool) (result outcome) {
	ctx, folder := t.Context(), t.TempDir()
	defer untimed(t, func() { assert.NoError(t, os.RemoveAll(folder)) })
	location := filepath.Join(folder, "data.zarr")
	owner, err := zarrjournal.Open(ctx, location)
	require.NoError(t, err)
	defer func() { assert.NoError(t, owner.Close(ctx)) }()
	require.NoError(t, owner.Create(ctx, arrayPath, w.spec()))

	var shares []func() error
	for writer := range *writers {
		store, err := client.Connect(ctx, location, client.WithoutCompaction())
		require.NoError(t, err)
		defer store.Close(ctx)
		array, err := client.OpenArray[client.Raw](ctx, store, arrayPath)
		require.NoError(t, err)
		shares = append(shares, func() error { return share{source, w.block, writer, *writers, pipelined}.write(ctx, store, array) })
	}
	untimed(t, debug.FreeOSMemory)

	peak := watchMemory(ctx)
	began, cpuBefore := time.Now(), cpuTime(t)
	var group errgroup.Group
	for _, write := range shares {
		group.Go(write)
	}
	require.NoError(t, group.Wait())
	result.acked = time.Since(began)
	_, err = owner.Compact(ctx)
	require.NoError(t, err)
	result.done, result.cpu, result.peak = time.Since(began), cpuTime(t)-cpuBefore, peak()

	untimed(t, func() {
		summary, err := owner.Summary(ctx)
		require.NoError(t, err)
		result.stored = summary.Bytes
		_, err = timeReads(ctx, location, source, []zarr.Region{zarr.Whole(w.shape)})
		require.NoError(t, err)
	})
	return result
}

func untimed(t testing.TB, work func()) {
	pprof.Do(t.Context(), pprof.Labels("phase", "untimed"), func(context.Context) { work() })
}

func cpuTime(t testing.TB) time.Duration {
	var usage syscall.Rusage
	require.NoError(t, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// watchMemory samples what the Go runtime holds, until the function that it returns gives the peak.
func watchMemory(ctx context.Context) func() uint64 {
	ctx, stop := context.WithCancel(ctx)
	result := make(chan uint64, 1)
	go func() {
		samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		var peak uint64
		for ; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			metrics.Read(samples)
			peak = max(peak, samples[0].Value.Uint64()-samples[1].Value.Uint64())
		}
		result <- peak
	}()
	return func() uint64 {
		stop()
		return <-result
	}
}
