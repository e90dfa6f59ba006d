package transfer

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	noteKey     = storage.UnfinishedCopyKey
	noteText    = "zarrjournal has not finished this copy. Repeat it to go on, or delete this folder and the .journal beside it."
	stagePrefix = "copy-"
)

// note marks a destination as unfinished. It lies among the keys that it describes, so it is deleted with them.
type note struct {
	About string `json:"about"`
	// Arrays has the fingerprint of each array, by what its keys start with.
	Arrays map[string]string `json:"arrays"`
	// Clearing says that keys of arrays that are not listed may be left. No part may run meanwhile.
	Clearing bool `json:"clearing,omitempty"`
	// Finishing says that documents may be there. Otherwise they are another program's.
	Finishing bool `json:"finishing,omitempty"`
}

// readNote returns nil for an empty store, and fails for one that is neither empty nor an unfinished copy.
func readNote(ctx context.Context, store storage.Store) (found *note, _ error) {
	var data []byte
	var readErr error
	err := parallel.Together(func() error { return checkScratchOnly(ctx, store) }, func() error {
		data, readErr = store.Plain().ReadAll(ctx, noteKey)
		return nil
	})
	switch {
	case err != nil:
		return nil, err
	case errors.Is(readErr, fs.ErrNotExist):
		return nil, checkEmpty(ctx, store)
	case readErr != nil:
		return nil, readErr
	case json.Unmarshal(data, &found) == nil && found != nil:
		return found, nil
	}
	return &note{}, nil // nothing is known about the keys, so none is kept
}

// destination is the store that a run writes.
type destination struct {
	store     storage.Store
	stage     string
	publisher storage.Publisher
	// resumed says that earlier runs may have stored keys.
	resumed bool
	areas   sync.Map // of each array that is rewritten, by folder

	storedKeys, storedBytes, reusedKeys atomic.Uint64
}

func newStageName() string { return stagePrefix + rand.Text() }

func isOurStage(name string) bool { return strings.HasPrefix(name, stagePrefix) }

func (d *destination) openStage(ctx context.Context) (err error) {
	if err := d.store.Init(ctx); err != nil {
		return err
	}
	d.stage = newStageName()
	d.publisher, err = d.store.Stage(ctx, d.stage)
	return err
}

func (d *destination) fenceOthers(ctx context.Context) error {
	stages, err := d.store.Stages(ctx)
	if err != nil {
		return err
	}
	return parallel.Times(ctx, d.store.Traits().Parallel, len(stages), func(ctx context.Context, i int) error {
		if stages[i] == d.stage || !isOurStage(stages[i]) {
			return nil
		}
		return d.store.Fence(ctx, stages[i])
	})
}

// writeNote also makes all that came before it durable.
func (d *destination) writeNote(ctx context.Context, n note) error {
	n.About = noteText
	data, err := json.MarshalIndent(n, "", "  ")
	if err != nil {
		return err
	}
	if err := d.publisher.Write(ctx, noteKey, bytes.NewReader(data)); err != nil {
		return err
	}
	return d.store.Sync(ctx)
}

// takeOver stops all other runs, and leaves only keys that the survey's copy would have.
func (d *destination) takeOver(ctx context.Context, s *survey) error {
	if err := checkSpellings(d.store, s.documents); err != nil {
		return err
	}
	if err := d.openStage(ctx); err != nil {
		return err
	}
	if err := d.fenceOthers(ctx); err != nil {
		return err
	}
	old, err := readNote(ctx, d.store)
	if err != nil {
		return err
	}
	if d.resumed = old != nil; d.resumed {
		if err := d.clear(ctx, s, *old); err != nil {
			return err
		}
	}
	if err := d.clearScratch(ctx); err != nil {
		return err
	}
	return d.writeNote(ctx, note{Arrays: s.fingerprints()})
}

// clear deletes the documents, and each key that is not of an array whose fingerprint is as it was.
func (d *destination) clear(ctx context.Context, s *survey, old note) error {
	wanted := s.fingerprints()
	if !maps.Equal(old.Arrays, wanted) {
		maps.DeleteFunc(old.Arrays, func(prefix, fingerprint string) bool { return wanted[prefix] != fingerprint })
		if err := d.writeNote(ctx, note{Arrays: old.Arrays, Clearing: true, Finishing: old.Finishing}); err != nil {
			return err
		}
		// A part may have joined on the strength of the old note.
		if err := d.fenceOthers(ctx); err != nil {
			return err
		}
	}
	found, err := newListing(d.store.Plain().List(ctx, ""))
	if err != nil {
		return err
	}
	defer found.close()
	if len(found.documents) > 0 && !old.Finishing {
		return occupied(d.store.Plain())
	}
	remove := func(ctx context.Context, info storage.Info) error { return d.publisher.Unpublish(ctx, info.Key, &info) }
	if err := d.inWaves(ctx, found.documents, -1, remove); err != nil {
		return err
	}
	stale := func(yield func(storage.Info, error) bool) {
		for info, err := range found.all() {
			if (err != nil || !d.keep(s, old, info.Key)) && !yield(info, err) {
				return
			}
		}
	}
	defer sortPresent(s)
	if err := parallel.Each(ctx, d.store.Traits().Parallel, stale, remove); err != nil {
		return err
	}
	return d.store.Sync(ctx)
}

// keep reports whether the copy can use a key that is there, and if so takes note of it.
func (d *destination) keep(s *survey, n note, key string) bool {
	a := s.ownerOf(key)
	if a == nil || n.Arrays[a.prefix] == "" {
		return false
	}
	if !a.same {
		chunk, ok := chunkNamed(a.to, strings.TrimPrefix(key, a.prefix))
		if !ok {
			return false
		}
		a.present = append(a.present, chunk)
	}
	d.publisher.Retain(key)
	d.reusedKeys.Add(1)
	return true
}

func sortPresent(s *survey) {
	for _, a := range s.arrays {
		slices.Sort(a.present)
	}
}

// join lets a part write beside others, if the note is that of the survey's copy.
func (d *destination) join(ctx context.Context, s *survey) error {
	planned := note{Arrays: s.fingerprints()}
	check := func() error {
		found, err := readNote(ctx, d.store)
		if err == nil && (found == nil || found.Clearing || found.Finishing || !maps.Equal(found.Arrays, planned.Arrays)) {
			return fault.Because(fault.CopyNotPlanned, nil, fault.Conflict.Errorf(
				"%s has no plan for this copy, or the source has changed since the plan", d.store.Location()))
		}
		return err
	}
	// The first check keeps a mistake from creating anything. Whoever changes the note after the second fences this run.
	err := check()
	if err == nil {
		err = d.openStage(ctx)
	}
	if err == nil {
		err = check()
	}
	if err != nil {
		return err
	}
	d.resumed = true
	defer sortPresent(s)
	for info, err := range d.store.Plain().List(ctx, "") {
		if err != nil {
			return err
		}
		if info.Key != noteKey {
			d.keep(s, planned, info.Key)
		}
	}
	return nil
}

// has reports whether an earlier run has stored a key.
func (d *destination) has(ctx context.Context, key string) (bool, error) {
	if !d.resumed {
		return false, nil
	}
	found, err := storage.Find(ctx, d.store.Plain(), key)
	return found != nil, err
}

func (d *destination) write(ctx context.Context, key string, contents io.WriterTo, size int64) error {
	d.storedKeys.Add(1)
	d.storedBytes.Add(uint64(size))
	return d.publisher.Write(ctx, key, contents)
}

// inWaves changes documents in the order in which they are safe to add, or with a direction of -1 to remove:
// attributes, which no reader takes for a node, and then nodes from the deepest up. Each wave is durable before the next.
func (d *destination) inWaves(ctx context.Context, documents []storage.Info, direction int, change func(context.Context, storage.Info) error) error {
	waves := map[int][]storage.Info{}
	for _, info := range documents {
		wave := -strings.Count(info.Key, "/")
		if path.Base(info.Key) == zarr.V2Attributes {
			wave = math.MinInt
		}
		waves[wave] = append(waves[wave], info)
	}
	for _, wave := range slices.SortedFunc(maps.Keys(waves), func(a, b int) int { return direction * cmp.Compare(a, b) }) {
		if err := parallel.Each(ctx, d.store.Traits().Parallel, parallel.Over(slices.Values(waves[wave])), change); err != nil {
			return err
		}
		if err := d.store.Sync(ctx); err != nil {
			return err
		}
	}
	return nil
}

// finish writes the documents, and removes all traces of the copying.
func (d *destination) finish(ctx context.Context, s *survey) error {
	if err := d.writeNote(ctx, note{Arrays: s.fingerprints(), Finishing: true}); err != nil {
		return err
	}
	var documents []storage.Info
	for key := range s.documents {
		documents = append(documents, storage.Info{Key: key})
	}
	err := d.inWaves(ctx, documents, 1, func(ctx context.Context, info storage.Info) error {
		return d.publisher.Write(ctx, info.Key, bytes.NewReader(s.documents[info.Key]))
	})
	if err != nil {
		return err
	}
	// The copy is whole, so an interruption would only leave litter.
	ctx = context.WithoutCancel(ctx)
	info, err := d.store.Plain().Stat(ctx, noteKey)
	if err == nil {
		err = d.publisher.Unpublish(ctx, noteKey, &info)
	}
	if err == nil {
		err = d.store.Sync(ctx)
	}
	if err != nil {
		return err
	}
	return removeScratch(ctx, d.store, d.stage)
}
