package journal

import (
	"context"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/google/btree"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// SpooledJobLifetime is how long a spooler's job may stay open before it is taken for a killed task's.
const SpooledJobLifetime = 7 * 24 * time.Hour

// written remembers when each node was last written to, for as long as a job that began earlier is open.
// Checkpoints carry it across compactions.
type written struct{ nodes *btree.BTreeG[writtenNode] }

type writtenNode struct {
	prefix string
	seq    uint64
}

func loadWritten(checkpoint *stored.Checkpoint) written {
	w := written{btree.NewG(16, func(a, b writtenNode) bool { return a.prefix < b.prefix })}
	for path, seq := range checkpoint.GetWritten() {
		w.add(path, seq)
	}
	return w
}

func (n writtenNode) path() string { return strings.TrimSuffix(n.prefix, "/") }

func (w written) add(path string, seq uint64) {
	if later, ok := w.nodes.ReplaceOrInsert(writtenNode{catalog.Prefix(path), seq}); ok && later.seq > seq {
		w.nodes.ReplaceOrInsert(later)
	}
}

// dataPath returns the array, or the folder of the other key, that an op stores data in.
func dataPath(op *api.Op) (path string, ok bool) {
	switch op := op.GetKind().(type) {
	case *api.Op_PutCells:
		return op.PutCells.Array.GetPath(), true
	case *api.Op_PutChunk:
		return op.PutChunk.Array.GetPath(), true
	case *api.Op_PutKey:
		path, _ = catalog.Split(op.PutKey.GetKey())
		return path, true
	}
	return "", false
}

// addEffects adds changes to metadata, and forgets what was deleted, since no job can erase that any more.
func (w written) addEffects(effects *stored.Effects) {
	for _, change := range effects.Documents {
		if path, _ := catalog.Split(change.Key); !change.Deleted {
			w.add(path, change.Seq)
		}
	}
	for _, deletion := range effects.Deletions {
		w.forget(deletion.Path, deletion.Seq)
	}
}

func (w written) below(path string) iter.Seq[writtenNode] {
	return func(yield func(writtenNode) bool) {
		prefix := catalog.Prefix(path)
		w.nodes.AscendGreaterOrEqual(writtenNode{prefix: prefix}, func(node writtenNode) bool {
			return strings.HasPrefix(node.prefix, prefix) && yield(node)
		})
	}
}

func (w written) forget(path string, upTo uint64) {
	for _, node := range slices.Collect(w.below(path)) {
		if node.seq <= upTo {
			w.nodes.Delete(node)
		}
	}
}

// jobStarts yields those of all open jobs, here and in spoolers. The caller holds mu.
func (j *Journal) jobStarts() iter.Seq[*stored.JobStart] {
	starts := slices.Collect(maps.Values(j.spooledJobs))
	for _, open := range j.jobs {
		starts = append(starts, open.start)
	}
	return slices.Values(starts)
}

// saveWritten forgets what no open job needs, and puts the rest in a checkpoint. The caller holds mu.
func (j *Journal) saveWritten(checkpoint *stored.Checkpoint) {
	maps.DeleteFunc(j.spooledJobs, func(_ uint64, start *stored.JobStart) bool {
		return time.Since(start.Time.AsTime()) > SpooledJobLifetime
	})
	oldest := uint64(math.MaxUint64)
	for start := range j.jobStarts() {
		oldest = min(oldest, start.Seq)
	}
	j.written.forget("", oldest)
	checkpoint.SpooledJobs, checkpoint.Written = maps.Clone(j.spooledJobs), map[string]uint64{}
	for node := range j.written.below("") {
		checkpoint.Written[node.path()] = node.seq
	}
}

// ClearedPaths returns the paths that some effects delete, shrink, move or drop from.
func ClearedPaths(effects *stored.Effects) (paths []string) {
	for _, deletion := range effects.Deletions {
		paths = append(paths, deletion.Path)
	}
	for _, clip := range effects.Clips {
		paths = append(paths, clip.Path)
	}
	for _, r := range effects.Rearrangements {
		if len(r.Splices) == 0 || r.Splices[0].Dropped > 0 { // An insertion goes by labels, and erases nothing.
			paths = append(paths, r.From)
		}
	}
	return paths
}

// checkNothingErased refuses a job that would undo what others have done meanwhile. The caller holds mu.
func (j *Journal) checkNothingErased(ctx context.Context, start *stored.JobStart, writes []*write, effects *stored.Effects) error {
	for _, path := range ClearedPaths(effects) {
		if start.Time == nil { // The journal has forgotten this spooled job.
			for range j.tip.Load().catalog.Documents(catalog.Prefix(path), "") {
				return fault.Conflict.Errorf("it replaces, removes or shrinks %q, and began too long ago to tell what was written there since", "/"+path)
			}
		}
		for node := range j.written.below(path) {
			if node.seq > start.Seq {
				return fault.Conflict.Errorf("it replaces, removes or shrinks %q, and would erase what was written to %q since it began", "/"+path, "/"+node.path())
			}
		}
	}
	if start.Base == nil {
		return nil
	}
	return j.checkBase(ctx, *start.Base, writes, effects)
}
