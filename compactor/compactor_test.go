package compactor_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// soleOwner is the claim of a process that nobody replaces.
type soleOwner struct{}

func (soleOwner) Epoch() uint64                 { return 1 }
func (soleOwner) Confirm(context.Context) error { return nil }

// bench is a compactor and its journal, with no plain view. It holds one array of bytes.
type bench struct {
	*compactor.Compactor
	t       *testing.T
	disk    *simfs.FS
	store   storage.Store
	journal *journal.Journal
	writes  uint64
}

const arrayLength = 40

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		require.NoError(t, err)
		return value
	}
}

func newBench(t *testing.T) *bench {
	ctx, b := t.Context(), &bench{t: t, disk: simfs.New(simfs.Options{})}
	b.store = must(storage.OpenFolder(b.disk, "/data.zarr"))(t)
	log := journal.Options{FS: b.disk, Dir: b.store.Traits().LogFolder, Mode: 0o600, Epoch: 1, Fence: func() error { return nil }}
	require.NoError(t, errors.Join(b.store.Init(ctx), manifest.WriteFormat(ctx, b.store), b.disk.Mkdir(log.Dir, 0o700)))
	draft := must(manifest.OpenAsOwner(ctx, b.store, soleOwner{}))(t).Empty().Next("adopt", "")
	draft.Checkpoint = must(journal.Begin(log))(t)
	head := must(draft.Commit(ctx))(t)
	b.journal = must(journal.Open(ctx, head, log))(t)
	t.Cleanup(func() { _ = b.journal.Close() })
	b.Compactor = compactor.New(head, b.journal, soleOwner{}, compactor.NewBudget(2))
	b.create("", arrayLength, 4)
	return b
}

func (b *bench) create(path string, length, chunk int64) {
	documents := must(zarr.Spec{Shape: []int64{length}, Chunks: []int64{chunk}, DataType: "uint8"}.Documents())(b.t)
	create := &api.PutDocument{Key: catalog.Prefix(path) + zarr.V3Document, Document: documents[zarr.V3Document], Mode: api.PutDocument_MODE_CREATE}
	b.apply(&api.Op{Kind: &api.Op_PutDocument{PutDocument: create}}, nil)
}

// replaceArray puts another array of bytes in the place of the one that a bench begins with.
func (b *bench) replaceArray(path string, length, chunk int64) {
	b.apply(&api.Op{Kind: &api.Op_DeleteNode{DeleteNode: &api.DeleteNode{}}}, nil)
	b.create(path, length, chunk)
}

func (b *bench) apply(op *api.Op, data []byte) {
	b.writes, op.DataSize = b.writes+1, uint64(len(data))
	request := &api.WriteRequest{Session: make([]byte, 16), Counter: b.writes, Ops: []*api.Op{op}, Data: data}
	response := must(must(b.journal.Write(b.t.Context(), request))(b.t).Wait())(b.t)
	require.NoError(b.t, response.Outcome.Err())
}

func (b *bench) write(at int, cells []byte) {
	box := &api.Selection{Start: []int64{int64(at)}, Count: []int64{int64(len(cells))}}
	b.apply(&api.Op{Kind: &api.Op_PutCells{PutCells: &api.PutCells{Selection: box}}}, cells)
}

func (b *bench) commit(how compactor.Commit) *api.Compaction {
	return must(b.Commit(b.t.Context(), must(b.journal.Cut())(b.t), how))(b.t)
}

func (b *bench) load(number uint64) (*manifest.Snapshot, error) {
	return b.Head().History().Load(b.t.Context(), number)
}

func (b *bench) read(number uint64) []byte {
	return b.readArray(must(b.load(number))(b.t), "", arrayLength)
}

func (b *bench) readArray(version *manifest.Snapshot, path string, length int64) []byte {
	view, cells := must(merge.Pin(b.t.Context(), version))(b.t), zarr.NewBlock([]int64{length}, 1)
	require.NoError(b.t, view.ReadInto(b.t.Context(), &api.ArrayRef{Path: path}, &api.Selection{Start: []int64{0}, Count: cells.Shape}, cells))
	return cells.Data
}

func (b *bench) objectFiles() (keys []string) {
	for file, err := range b.store.Journal().List(b.t.Context(), manifest.ObjectsFolder) {
		keys = append(keys, must(file, err)(b.t).Key)
	}
	return keys
}

// collect keeps only the tagged versions and the newest, and checks that no other object is left.
func (b *bench) collect(kept iter.Seq[uint64]) {
	how := compactor.Collection{CollectRequest: &api.CollectRequest{DryRun: true}, Published: b.Head().Version}
	before, foreseen := b.objectFiles(), must(b.Collect(b.t.Context(), how))(b.t)
	require.Equal(b.t, before, b.objectFiles(), "a dry run deleted something")
	how.DryRun = false
	require.Equal(b.t, foreseen.String(), must(b.Collect(b.t.Context(), how))(b.t).String())
	needed := map[string]bool{}
	for number := range kept {
		for row, err := range must(b.load(number))(b.t).Entries(b.t.Context(), "") {
			object := must(row, err)(b.t).Value.Object
			if must(b.Head().HolderOf(b.t.Context(), object))(b.t) != nil {
				object = must(b.Head().NeedsHolder(b.t.Context(), object))(b.t)
			}
			if object != nil {
				needed[manifest.ObjectKey(object)] = true
			}
		}
	}
	require.Equal(b.t, slices.Sorted(maps.Keys(needed)), b.objectFiles())
}

func TestVersionsAgreeWithAModel(t *testing.T) {
	for seed := range uint64(20) {
		b, rng, ctx := newBench(t), rand.New(rand.NewPCG(seed, 0)), t.Context()
		cells, versions, tagged := make([]byte, arrayLength), map[uint64][]byte{}, map[uint64]bool{}
		for range 25 {
			for range 1 + rng.IntN(3) {
				at := rng.IntN(arrayLength)
				run := bytes.Repeat([]byte{byte(rng.IntN(4))}, 1+rng.IntN(arrayLength-at))
				b.write(at, run)
				copy(cells[at:], run)
			}
			versions[b.commit(compactor.Commit{}).Version] = bytes.Clone(cells)
			numbers := slices.Sorted(maps.Keys(versions))
			switch chosen := numbers[rng.IntN(len(numbers))]; rng.IntN(5) {
			case 0:
				require.NoError(t, must(b.load(chosen))(t).SetTag(ctx, must(b.store.Stage(ctx, fmt.Sprint(rand.Uint64())))(t), fmt.Sprint("v", chosen)))
				tagged[chosen] = true
			case 1:
				require.NoError(t, b.Restore(ctx, must(b.load(chosen))(t), ""))
				versions[b.Head().Version], cells = versions[chosen], bytes.Clone(versions[chosen])
			case 2:
				maps.DeleteFunc(versions, func(number uint64, _ []byte) bool { return !tagged[number] && number != b.Head().Version })
				b.collect(maps.Keys(versions))
				_, err := b.load(chosen)
				require.Equal(t, versions[chosen] == nil, errors.Is(err, fault.NotFound))
			}
			for number, want := range versions {
				require.Equal(t, want, b.read(number), "seed %d, version %d", seed, number)
			}
		}
	}
}

func TestACommitUsesOnlyThePartsThatStillFit(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	cells := bytes.Repeat([]byte{1}, arrayLength)
	b.write(0, cells)
	cut := must(b.journal.Cut())(t)
	plan := must(b.Plan(ctx, cut, 10, true))(t)
	cut.Close()
	require.EqualValues(t, 10, plan.PlannedKeys)

	must(compactor.RunPart(ctx, b.store, b.disk, 0, 2))(t)
	_, err := b.PartResults(ctx)
	reason, _ := fault.ReasonOf(err)
	require.Equal(t, fault.PartsMissing, reason)
	_, err = b.Collect(ctx, compactor.Collection{CollectRequest: &api.CollectRequest{}})
	reason, _ = fault.ReasonOf(err)
	require.Equal(t, fault.PlanUnderWay, reason, "the parts' objects would look like garbage")

	must(compactor.RunPart(ctx, b.store, b.disk, 1, 2))(t)
	cells[5] = 2
	b.write(5, cells[5:6])
	result := b.commit(compactor.Commit{Ahead: must(b.PartResults(ctx))(t)})
	require.EqualValues(t, 9, result.ReusedKeys)
	require.Equal(t, cells, b.read(result.Version))
}

func TestAFailedCommitGivesItsSpaceBackAndKeepsTheWrites(t *testing.T) {
	b := newBench(t)
	b.write(0, bytes.Repeat([]byte{1}, arrayLength))
	_, err := b.Commit(t.Context(), must(b.journal.Cut())(t), compactor.Commit{Amend: func(*manifest.Draft) error { return fault.NoSpace }})
	require.ErrorIs(t, err, fault.NoSpace)
	require.Empty(t, b.objectFiles())
	result := b.commit(compactor.Commit{Dropped: func(key string) bool { return key == "c/0" }})
	require.Equal(t, append(make([]byte, 4), bytes.Repeat([]byte{1}, arrayLength-4)...), b.read(result.Version))
}

func TestPartsDeriveTheObjectsThatTheyReplace(t *testing.T) {
	b, ctx := newBench(t), t.Context()
	cells := bytes.Repeat([]byte{1}, arrayLength)
	b.write(0, cells)
	first := b.commit(compactor.Commit{}).Version
	old := must(b.Head().Entry(ctx, "c/1"))(t).Object
	b.write(5, []byte{2})
	cut := must(b.journal.Cut())(t)
	must(b.Plan(ctx, cut, 1, true))(t)
	cut.Close()
	must(compactor.RunPart(ctx, b.store, b.disk, 0, 1))(t)
	require.EqualValues(t, 1, b.commit(compactor.Commit{Ahead: must(b.PartResults(ctx))(t)}).ReusedKeys)
	require.NotNil(t, must(b.Head().HolderOf(ctx, old))(t))
	require.NoError(t, b.store.Delete(ctx, manifest.ObjectKey(old)))
	require.Equal(t, cells, b.read(first))
}
