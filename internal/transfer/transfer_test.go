package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func seeded(stream int) *rand.Rand {
	seed, _ := strconv.ParseUint(os.Getenv("ZJ_SEED"), 10, 64)
	return rand.New(rand.NewPCG(seed, uint64(stream)))
}

func pick[T any](rng *rand.Rand, choices ...T) T { return choices[rng.IntN(len(choices))] }

func newBucket() (*simbucket.Bucket, storage.Store) {
	bucket := simbucket.New(simbucket.Options{})
	return bucket, bucket.Open("copy.zarr")
}

func mustRun(t *testing.T, source site, store storage.Store, options Options) Result {
	result, err := Run(t.Context(), Plain(source), store, options)
	require.NoError(t, err)
	return result
}

func randomSpec(rng *rand.Rand) zarr.Spec {
	spec := zarr.Spec{Format: pick(rng, 2, 3, 3), Compressor: pick(rng, "none", "zstd", "blosc"), Shape: []int64{}, Chunks: []int64{}}
	spec.DataType = pick(rng, "uint8", "int16", "float64", "string", "S3")
	if spec.DataType != "string" && spec.DataType != "S3" {
		spec.Fill = pick(rng, 0, 1)
	}
	sharded, listed := spec.Format == 3 && rng.IntN(3) == 0, spec.Format == 3 && rng.IntN(4) == 0
	for axis := range pick(rng, 0, 1, 2, 2, 3, 3, 3) {
		size := pick(rng, 0, 1, 7, 9, 12, 12, 13, 16, 16, 16)
		chunk := int64(pick(rng, 1, 2, 3, 5, max(size, 1), max(size, 1)))
		spec.Shape, spec.Chunks = append(spec.Shape, int64(size)), append(spec.Chunks, chunk)
		spec.DimensionNames = append(spec.DimensionNames, string("xyz"[axis]))
		if sharded {
			spec.Shards = append(spec.Shards, chunk*int64(1+rng.IntN(3)))
		}
		if listed {
			spec.ChunkLengths = append(spec.ChunkLengths, pick(rng, nil, []int64{2 * chunk, chunk, 3 * chunk, 10 * chunk}))
		}
	}
	return spec
}

func randomConversion(rng *rand.Rand, spec zarr.Spec) zarr.Conversion {
	c := zarr.Conversion{Format: pick(rng, 0, 0, 2, 3), Compressor: pick(rng, "", "", "none", "zstd")}
	c.Chunks.ByName, c.Shards.ByName = map[string]int64{}, map[string]int64{}
	sharded := cmp.Or(c.Format, spec.Format) == 3 && rng.IntN(3) == 0
	for _, name := range spec.DimensionNames {
		if length := pick[int64](rng, 0, -1, -1, 1, 2, 4, 7); length != 0 {
			if c.Chunks.ByName[name] = length; sharded {
				c.Shards.ByName[name] = max(pick(rng, length, 3*length, -1), -1)
			}
		}
	}
	return c
}

func TestACopyHasTheCellsOfItsSource(t *testing.T) {
	cases := 400
	if testing.Short() {
		cases = 60
	}
	var twoPasses int
	for number := range cases {
		rng, source := seeded(number), newSite(t)
		spec, folder := randomSpec(rng), pick(rng, "", "group/u")
		want := model{folder: source.create(rng, folder, spec, pick(rng, 1, 1, 0.8, 0.1))}
		options := Options{Conversion: randomConversion(rng, spec), Memory: pick[int64](rng, 0, 100, 400, 2000, 8000)}
		t.Run(fmt.Sprint(number), func(t *testing.T) {
			t.Logf("%+v\n%+v", spec, options)
			_, store := newBucket()
			if parts := pick(rng, 0, 0, 1, 3); parts > 0 {
				runParts(t, source, store, options, parts)
				require.Zero(t, mustRun(t, source, store, options).StoredKeys, "the parts leave nothing to do")
			} else {
				var done, total uint64
				options.Progress = func(d, all uint64) { assert.GreaterOrEqual(t, d, done); done, total = d, all }
				twoPasses += mustRun(t, source, store, options).Passes - 1
				require.Equal(t, total, done)
			}
			want.requireWhole(t, store)
			array, _, _ := read(t, store, folder)
			require.Equal(t, cmp.Or(options.Format, spec.Format), array.Format)
			for axis, name := range spec.DimensionNames {
				if length := options.Chunks.ByName[name]; length != 0 {
					require.Equal(t, cmp.Or(max(length, 0), spec.Shape[axis], 1), array.Units.Largest()[axis])
				}
			}
		})
	}
	assert.Positive(t, twoPasses)
}

func runParts(t *testing.T, source site, store storage.Store, options Options, parts int) {
	options.PlanOnly = true
	passes := mustRun(t, source, store, options).Passes
	options.PlanOnly, options.Parts = false, parts
	for range passes {
		var running sync.WaitGroup
		for part := range parts {
			options := options
			options.Part = part
			running.Go(func() {
				_, err := Run(t.Context(), Plain(source), store, options)
				assert.NoError(t, err)
			})
		}
		running.Wait()
	}
}

var (
	mapsSpec = zarr.Spec{Format: 2, Shape: []int64{4, 4, 4}, Chunks: []int64{1, 4, 4}, DataType: "int32", DimensionNames: []string{"t", "y", "x"}}
	toSeries = Options{Conversion: zarr.Conversion{Chunks: zarr.Lengths{ByName: map[string]int64{"t": -1, "y": 1}}}, Memory: 200}
)

// hierarchy has an array that takes two passes, a sparse one that takes one, one that stays as it is, and another key.
func hierarchy(t *testing.T) (site, model) {
	rng, source := seeded(0), newSite(t)
	source.putter("")(zarr.GroupDocuments(2, nil))
	source.putter("g")(zarr.GroupDocuments(2, map[string]any{"title": "inner"}))
	source.put("README", []byte("text"))
	line := func(name string) zarr.Spec {
		return zarr.Spec{Format: 2, Shape: []int64{4}, Chunks: []int64{2}, DataType: "int32", DimensionNames: []string{name}}
	}
	m := model{"g/maps": source.create(rng, "g/maps", mapsSpec, 1), "same": source.create(rng, "same", line("x"), 1)}
	m["sparse"] = source.create(rng, "sparse", line("y"), 0)
	source.put("sparse/1", slices.Concat([]byte{0x28, 0xb5, 0x2f, 0xfd, 0x20, 8, 0x41, 0, 0}, []byte{7, 0, 0, 0, 0, 0, 0, 0})) // a raw zstd frame
	m["sparse"].SetItem(2, []byte{7, 0, 0, 0})
	return source, m
}

// resume finishes a copy that was stopped.
func resume(t *testing.T, source site, want model, store storage.Store) Result {
	want.requireNoHoles(t, store)
	finished := slices.Contains(keysOf(t, store.Plain(), ""), zarr.V2Group) && !slices.Contains(keysOf(t, store.Plain(), ""), noteKey)
	result, err := Run(t.Context(), Plain(source), store, toSeries)
	if finished {
		require.ErrorIs(t, err, fault.Exists)
	} else {
		require.NoError(t, err)
	}
	want.requireWhole(t, store, "README")
	return result
}

func TestACopyInAFolderSurvivesAKillOrAPowerCutAtEveryStep(t *testing.T) {
	source, want := hierarchy(t)
	open := func(disk *simfs.FS) storage.Store {
		store, err := storage.OpenFolder(disk, "/copy.zarr")
		require.NoError(t, err)
		return store
	}
	var reused uint64
	for step, stopped := 1, true; stopped; step += map[bool]int{false: 1, true: 7}[testing.Short()] {
		disk, rng := simfs.New(simfs.Options{}), seeded(step)
		var killed atomic.Bool
		dying := disk.View()
		dying.SetHook(func(op simfs.Op) error {
			if op.Count >= step || killed.Load() {
				killed.Store(true)
				// A failed sync would drop what it covers, which a kill does not.
				if !slices.Contains([]simfs.Kind{simfs.Sync, simfs.LazySync, simfs.SyncDir}, op.Kind) {
					return syscall.EIO
				}
			}
			return nil
		})
		result, err := Run(t.Context(), Plain(source), open(dying), toSeries)
		if stopped = killed.Load(); !stopped {
			require.NoError(t, err)
			require.Equal(t, 2, result.Passes)
		}
		resume(t, source, want, open(disk.Crash(rng)))
		reused += resume(t, source, want, open(disk)).ReusedKeys
		want.requireNoHoles(t, open(disk.Crash(rng)))
	}
	assert.Positive(t, reused)
}

func TestACopyInABucketSurvivesAKillAtEveryStep(t *testing.T) {
	source, want := hierarchy(t)
	for step, stopped := 1, true; stopped; step++ {
		bucket, store := newBucket()
		dying := bucket.View()
		dying.SetHook(func(request simbucket.Request) error {
			if request.Count >= step {
				return errors.New("killed")
			}
			return nil
		})
		_, _ = Run(t.Context(), Plain(source), dying.Open("copy.zarr"), toSeries)
		stopped = dying.Count() >= step
		resume(t, source, want, store)
	}
}

// interrupt runs a copy until it is about to list the source for the second time, with all chunks stored.
func interrupt(t *testing.T, source site, store storage.Store, options Options) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	_, err := Run(ctx, &spied{Source: Plain(source), beforeCheck: cancel}, store, options)
	require.ErrorIs(t, err, context.Canceled)
}

type spied struct {
	Source
	beforeCheck func()
	opened      atomic.Int64
}

func (s *spied) canChange() bool {
	if s.beforeCheck != nil {
		s.beforeCheck()
	}
	return true
}

func (s *spied) open(ctx context.Context, key string) (file, error) {
	s.opened.Add(1)
	return s.Source.open(ctx, key)
}

func TestAResumedCopyRepeatsNothing(t *testing.T) {
	source, want := hierarchy(t)
	_, store := newBucket()
	interrupt(t, source, store, toSeries)
	counted := &spied{Source: Plain(source)}
	result, err := Run(t.Context(), counted, store, toSeries)
	require.NoError(t, err)
	assert.EqualValues(t, 1, counted.opened.Load(), "only the key outside all arrays")
	assert.EqualValues(t, 1, result.StoredKeys)
	want.requireWhole(t, store, "README")
}

func TestAResumedCopyFollowsWhatChanged(t *testing.T) {
	for name, change := range map[string]func(source, copied site, want model, options *Options){
		"cells": func(source, _ site, want model, _ *Options) {
			want["g/maps"] = source.create(seeded(1), "g/maps", mapsSpec, 1)
		},
		"chunks are removed": func(source, _ site, want model, _ *Options) {
			source.removeBelow("g/maps")
			want["g/maps"] = source.create(seeded(1), "g/maps", mapsSpec, 0)
		},
		"an array is removed": func(source, _ site, want model, _ *Options) {
			source.removeBelow("same")
			delete(want, "same")
		},
		"the format":               func(_, _ site, _ model, options *Options) { options.Format = 3 },
		"the memory":               func(_, _ site, _ model, options *Options) { options.Memory = 0 },
		"the copy is deleted":      func(_, copied site, _ model, _ *Options) { copied.removeBelow("") },
		"an array of it is, alone": func(_, copied site, _ model, _ *Options) { copied.removeBelow("g") },
		"its note is damaged":      func(_, copied site, _ model, _ *Options) { copied.put(noteKey, []byte("{")) },
	} {
		t.Run(name, func(t *testing.T) {
			source, want := hierarchy(t)
			_, store := newBucket()
			options := toSeries
			interrupt(t, source, store, options)
			publisher, err := store.Stage(t.Context(), stagePrefix+"test")
			require.NoError(t, err)
			change(source, site{t, store, publisher}, want, &options)
			mustRun(t, source, store, options)
			want.requireWhole(t, store, "README")
		})
	}
}

func TestASourceThatChangesDuringTheCopyIsNoticed(t *testing.T) {
	source, want := hierarchy(t)
	_, store := newBucket()
	change := func() { want["g/maps"] = source.create(seeded(1), "g/maps", mapsSpec, 1) }
	_, err := Run(t.Context(), &spied{Source: Plain(source), beforeCheck: change}, store, toSeries)
	require.ErrorIs(t, err, fault.Conflict)
	assert.EqualValues(t, 3, resume(t, source, want, store).ReusedKeys, "those of the other arrays")
}

func TestALaterRunStopsAnEarlierOne(t *testing.T) {
	source, want := hierarchy(t)
	_, store := newBucket()
	other := toSeries
	other.Format = 3
	_, err := Run(t.Context(), &spied{Source: Plain(source), beforeCheck: func() { interrupt(t, source, store, toSeries) }}, store, other)
	require.ErrorIs(t, err, fault.Unavailable)
	resume(t, source, want, store)
}

func TestAPartNeedsThePlanOfItsCopy(t *testing.T) {
	source, _ := hierarchy(t)
	bucket, store := newBucket()
	part, plan := toSeries, toSeries
	part.Parts, plan.PlanOnly = 2, true
	requireRefused := func() {
		before := bucket.Count()
		_, err := Run(t.Context(), Plain(source), store, part)
		reason, _ := fault.ReasonOf(err)
		require.Equal(t, fault.CopyNotPlanned, reason)
		require.Equal(t, before, bucket.Count())
	}
	requireRefused()
	mustRun(t, source, store, plan)
	source.create(seeded(1), "g/maps", mapsSpec, 1)
	requireRefused()
}

func TestWhatOthersStoredIsNeverDeleted(t *testing.T) {
	source, _ := hierarchy(t)
	for name, occupy := range map[string]func(copied site){
		"a key": func(copied site) { copied.put("data", nil) },
		"a journal": func(copied site) {
			require.NoError(t, copied.Replace(t.Context(), storage.FormatKey, nil, storage.Readers))
		},
		"a store in the place of an unfinished copy": func(copied site) {
			copied.put(noteKey, []byte("{}"))
			copied.create(seeded(1), "", mapsSpec, 1)
		},
	} {
		_, store := newBucket()
		publisher, err := store.Stage(t.Context(), stagePrefix+"test")
		require.NoError(t, err)
		occupy(site{t, store, publisher})
		before := keysOf(t, store.Plain(), "")
		_, err = Run(t.Context(), Plain(source), store, toSeries)
		require.ErrorIs(t, err, fault.Exists, name)
		assert.Equal(t, before, keysOf(t, store.Plain(), ""), name)
	}
	bucket, _ := newBucket()
	for _, inside := range []string{"source.zarr", "source.zarr/g/copy", "source.zarr.journal/copy"} {
		_, err := Run(t.Context(), Plain(source), bucket.Open(inside), toSeries)
		require.ErrorIs(t, err, fault.Invalid, inside)
	}
	assert.Zero(t, bucket.Count())
}

func TestASparseSourceCostsWhatItStores(t *testing.T) {
	source := newSite(t)
	spec := zarr.Spec{Shape: []int64{1e9, 1e9}, Chunks: []int64{1, 4}, DataType: "uint8", Compressor: "none", DimensionNames: []string{"y", "x"}}
	source.putter("u")(spec.Documents())
	source.put("u/c/0/0", []byte{1, 0, 0, 2})
	source.put("u/c/999999999/1000", []byte{0, 0, 3, 0})
	_, store := newBucket()
	options := Options{Conversion: zarr.Conversion{Chunks: zarr.Lengths{ByPosition: []int64{100, 2}}, Format: 2}, Memory: 1 << 20}
	_, err := Run(t.Context(), Plain(source), store, options)
	require.ErrorIs(t, err, fault.Unsupported, "xarray would hide its zeros, unless every chunk were written")
	options.Format = 0
	mustRun(t, source, store, options)
	assert.Equal(t, []string{"u/c/0/0", "u/c/0/1", "u/c/9999999/2001", "u/zarr.json"}, keysOf(t, store.Plain(), ""))
}

func TestMemoryAndReadsAreBoundedAtAnySize(t *testing.T) {
	for _, c := range []struct {
		shape, from, to, shards []int64
		passes                  int
	}{
		{[]int64{100, 720, 1440}, []int64{1, 720, 1440}, []int64{-1, 20, 20}, nil, 1},
		{[]int64{2600, 720, 1440}, []int64{1, 720, 1440}, []int64{-1, 20, 20}, nil, 2},
		{[]int64{2600, 720, 1440}, []int64{2600, 20, 20}, []int64{1, -1, -1}, nil, 2},
		{[]int64{350000, 721, 1440}, []int64{1, 721, 1440}, []int64{-1, 5, 5}, nil, 2},
		{[]int64{5000, 5000, 5000}, []int64{100, 100, 100}, []int64{64, 64, 64}, nil, 1},
		{[]int64{4096, 4096, 4096}, []int64{1, 4096, 4096}, []int64{64, 64, 64}, []int64{2048, 2048, 2048}, 2},
		{[]int64{4096, 4096, 4096}, []int64{64, 64, 64}, []int64{64, 64, 64}, []int64{2048, 2048, 2048}, 1},
	} {
		documents, err := zarr.Spec{Shape: c.shape, Chunks: c.from, DataType: "float32"}.Documents()
		require.NoError(t, err)
		converted, err := zarr.Conversion{Chunks: zarr.Lengths{ByPosition: c.to}, Shards: zarr.Lengths{ByPosition: c.shards}}.Documents(documents)
		require.NoError(t, err)
		s := &survey{documents: converted, arrays: map[string]*array{}}
		s.findArrays(documents)
		a := s.arrays[""]
		counts := a.from.Chunks.Count(c.shape)
		a.stored = slices.Collect(places(zarr.Whole(counts), counts))
		_, store := newBucket()
		r := &run{Options: Options{Memory: DefaultMemory}, source: Plain(store), destination: &destination{store: store}}
		w, err := r.planRewrite(t.Context(), a)
		require.NoError(t, err)
		passes := slices.DeleteFunc([]*pass{w.first, w.last}, func(p *pass) bool { return p == nil })
		assert.Len(t, passes, c.passes, c)
		for _, p := range passes {
			p.pending = p.tasks
			assert.LessOrEqual(t, p.memoryNeeded(), int64(DefaultMemory), c)
			assert.LessOrEqual(t, reads(c.shape, p.window, p.from.Units.Largest()), 3.0, c)
		}
	}
}

func TestADamagedChunkIsNamed(t *testing.T) {
	source, want := hierarchy(t)
	source.put("g/maps/2.0.0", []byte(strings.Repeat("x", 20)))
	_, store := newBucket()
	_, err := Run(t.Context(), Plain(source), store, toSeries)
	require.ErrorIs(t, err, fault.Damaged)
	assert.ErrorContains(t, err, "g/maps/2.0.0")
	want.requireNoHoles(t, store)
}
