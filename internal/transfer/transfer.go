// Package transfer copies a Zarr store to a new plain one, as it is or with other chunks, codecs or format.
//
// An array that needs no change is copied key by key. Any other is copied in a *pass*, whose *tasks* each read a
// box of cells into memory and encode the new chunks in it. If the boxes that fit in memory would each need much
// of the source, as when maps become time series, there are two passes. The first stores the cells in the
// destination's journal folder, in *middle* shards whose inner chunks suit the boxes of the second.
//
// The invariants:
//   - The source is only read.
//   - The destination has no document before all its chunks are durable, and a group's come after its children's.
//   - The *note* is the destination's first key, and is removed last. Nothing is ever deleted from a store without it.
//   - The note has a fingerprint for each array, of its documents and the stamps of its keys in the source. Every key
//     of that array in the destination is whole, and was made from that source. So a run keeps what it finds.
//   - A run that changes the note first fences all others.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// DefaultMemory keeps the whole process under 1 GiB.
const DefaultMemory = 768 << 20

// Options describe a copy. The zero value makes an exact one.
type Options struct {
	zarr.Conversion
	// Memory is how many bytes the cells and their buffers may take. A few chunks are held whatever their size.
	Memory int64
	// Progress is told how far the run is, in bytes of cells. Calls do not overlap.
	Progress func(done, total uint64)
	// PlanOnly readies the destination for parts, and copies nothing.
	PlanOnly bool
	// With Parts, the run does only the share number Part, from 0, of a copy that was planned.
	Part, Parts int
}

// Result counts what a run did.
type Result struct {
	Arrays int
	// StoredKeys were written, documents apart, and ReusedKeys were there from an earlier run.
	StoredKeys, StoredBytes, ReusedKeys uint64
	// Passes is how many the slowest array takes, and Tasks the most tasks that any pass has.
	Passes, Tasks int
}

// run is one attempt at a copy.
type run struct {
	Options
	source      Source
	survey      *survey
	destination *destination
	// cores are held while encoding, so that a goroutine whose write has returned need not wait behind all the others.
	memory, cores *semaphore.Weighted

	mu          sync.Mutex
	done, total int64
}

// Run copies a source to a store that is empty, or that holds an unfinished copy, which it resumes.
func Run(ctx context.Context, source Source, store storage.Store, options Options) (Result, error) {
	if options.Memory < 0 {
		return Result{}, fault.Invalid.Errorf("the memory cannot be negative")
	}
	options.Memory = cmp.Or(options.Memory, DefaultMemory)
	r := &run{
		Options: options, source: source, destination: &destination{store: store},
		memory: semaphore.NewWeighted(options.Memory), cores: semaphore.NewWeighted(int64(parallel.Cores())),
	}
	err := CheckDestination(ctx, source.Location(), store)
	if err == nil {
		r.survey, err = surveyOf(ctx, source, options.Conversion)
	}
	if err != nil {
		return Result{}, err
	}
	defer r.survey.listing.close()
	rewrites, err := r.planRewrites(ctx)
	if err != nil {
		return Result{}, err
	}
	if r.Parts > 0 {
		err = r.destination.join(ctx, r.survey)
	} else {
		err = r.destination.takeOver(ctx, r.survey)
	}
	if err == nil && !r.PlanOnly {
		err = r.copyAll(ctx, rewrites)
	}
	if err == nil {
		err = r.end(ctx)
	}
	return r.result(rewrites), err
}

func (r *run) planRewrites(ctx context.Context) ([]*rewrite, error) {
	var arrays []*array
	for _, path := range slices.Sorted(maps.Keys(r.survey.arrays)) {
		if a := r.survey.arrays[path]; !a.same {
			arrays = append(arrays, a)
		}
	}
	rewrites := make([]*rewrite, len(arrays))
	// Planning may decode a chunk, so there are no more planners than cores.
	return rewrites, parallel.Times(ctx, parallel.Cores(), len(arrays), func(ctx context.Context, i int) (err error) {
		rewrites[i], err = r.planRewrite(ctx, arrays[i])
		return err
	})
}

func (r *run) copyAll(ctx context.Context, rewrites []*rewrite) error {
	if err := r.destination.readScratch(ctx); err != nil {
		return err
	}
	r.total = r.survey.sameBytes / int64(max(r.Parts, 1))
	for _, w := range rewrites {
		w.countWork()
	}
	r.advance(0)
	each := func(do func(*rewrite, context.Context) error) error {
		return parallel.Times(ctx, r.destination.store.Traits().Parallel, len(rewrites), func(ctx context.Context, i int) error {
			return rewrites[i].withMemory(ctx, do)
		})
	}
	if err := r.copyKeys(ctx); err != nil {
		return err
	}
	if r.Parts == 0 {
		return each((*rewrite).runWhole)
	}
	if err := each((*rewrite).runFirstPass); err != nil {
		return err
	}
	// Other parts may have finished their shares of the first passes meanwhile.
	if err := r.destination.readScratch(ctx); err != nil {
		return err
	}
	return each((*rewrite).runLastPassIfReady)
}

// isMine reports whether this run is to do the task of some number. The salt spreads the tasks of small arrays over the parts.
func (r *run) isMine(number, salt int) bool { return r.Parts == 0 || (number+salt)%r.Parts == r.Part }

// copyKeys copies the keys that need no change.
func (r *run) copyKeys(ctx context.Context) error {
	const bytesPerWorker = 10 << 20 // a buffer to read with, and an upload
	workers := min(r.destination.store.Traits().Parallel, int(max(r.Memory/bytesPerWorker, 2)))
	mine := func(yield func(storage.Info, error) bool) {
		number := 0
		for info, err := range r.survey.listing.all() {
			owner, isCopied := r.survey.copiedAsItIs(info.Key)
			// A key outside all arrays has no fingerprint, so only the last run copies it.
			if number++; (err != nil || isCopied && r.isMine(number, 0) && (owner != nil || r.Parts == 0)) && !yield(info, err) {
				return
			}
		}
	}
	return parallel.Each(ctx, workers, mine, func(ctx context.Context, info storage.Info) error {
		defer r.advance(info.Size)
		if there, err := r.destination.has(ctx, info.Key); there || err != nil {
			return err
		}
		contents, err := r.source.open(ctx, info.Key)
		if err != nil {
			return err
		}
		defer contents.Close()
		return r.destination.write(ctx, info.Key, manifest.Contents{File: contents, Size: contents.Size()}, contents.Size())
	})
}

func (r *run) advance(bytes int64) {
	if r.Progress == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.done += bytes
	r.Progress(uint64(min(r.done, r.total)), uint64(r.total))
}

func (r *run) end(ctx context.Context) error {
	if r.PlanOnly || r.Parts > 0 {
		return errors.Join(r.destination.store.Sync(ctx), r.destination.store.Fence(ctx, r.destination.stage))
	}
	err := parallel.Together(func() error { return r.survey.checkUnchanged(ctx, r.source) }, func() error { return r.destination.store.Sync(ctx) })
	if err != nil {
		return err
	}
	return r.destination.finish(ctx, r.survey)
}

func (r *run) result(rewrites []*rewrite) Result {
	d := r.destination
	result := Result{
		Arrays: len(r.survey.arrays), StoredKeys: d.storedKeys.Load(), StoredBytes: d.storedBytes.Load(), ReusedKeys: d.reusedKeys.Load(),
		Passes: 1, Tasks: r.survey.sameKeys,
	}
	for _, w := range rewrites {
		if result.Tasks = max(result.Tasks, len(w.last.tasks)); w.first != nil {
			result.Passes, result.Tasks = 2, max(result.Tasks, len(w.first.tasks))
		}
	}
	return result
}
