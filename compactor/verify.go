package compactor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

const maxProblems = 1000

type verifier struct {
	history *manifest.History
	reach   *manifest.Reach
	objects map[string]bool // by id

	mu     sync.Mutex
	report *api.VerifyResponse
	// learned are the adopted objects that had no checksums until they were read.
	learned []*stored.Object
}

func newVerifier(history *manifest.History) *verifier {
	return &verifier{history: history, reach: manifest.NewReach(), objects: map[string]bool{}, report: &api.VerifyResponse{}}
}

// Verify reads every version that is not collected, and the plain view. It changes nothing.
// Damage is in the report; an error means that it could not look.
func Verify(ctx context.Context, history *manifest.History) (*api.VerifyResponse, error) {
	v := newVerifier(history)
	return v.report, v.all(ctx)
}

// Verify is the owner's [Verify]. It also reads the log, takes in other tools' edits, and records
// the checksums of adopted files.
func (c *Compactor) Verify(ctx context.Context) (*api.VerifyResponse, error) {
	v := newVerifier(c.history)
	return v.report, c.inTurn(ctx, func() error {
		if _, err := c.takeIn(ctx, ""); v.note(err) != nil {
			return err
		}
		if err := v.all(ctx); err != nil {
			return err
		}
		damage, err := c.journal.Verify(ctx)
		for _, problem := range damage {
			_ = v.note(problem)
		}
		if err != nil || len(v.learned) == 0 {
			return err
		}
		draft := c.head.Load().Next(c.claim.Epoch(), "verify", "checksums of adopted files")
		for _, object := range v.learned {
			if err := draft.SetChecksums(ctx, object); err != nil {
				return err
			}
		}
		return c.swapUnseen(ctx, draft)
	})
}

// note records damage, and returns any other error.
func (v *verifier) note(err error) error {
	if !errors.Is(err, fault.Damaged) {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.report.Problems) < maxProblems && !slices.Contains(v.report.Problems, err.Error()) {
		v.report.Problems = append(v.report.Problems, err.Error())
	}
	return nil
}

func (v *verifier) all(ctx context.Context) error {
	published, err := v.history.Published(ctx)
	if v.note(err) != nil {
		return err
	}
	if _, err := v.history.Tags(ctx); v.note(err) != nil {
		return err
	}
	newest := true
	for record, err := range v.history.Log(ctx) {
		var version *manifest.Snapshot
		if err == nil && !record.Collected {
			if version, err = v.history.Load(ctx, record.Version); err == nil {
				err = v.version(ctx, version, newest && record.Version == published)
			}
		}
		// A version that is collected meanwhile is not damaged.
		if newest = false; !errors.Is(err, fault.NotFound) && v.note(err) != nil {
			return err
		}
	}
	return nil
}

type keyedEntry = manifest.Row[*stored.Entry]

// version reads what no version before it shared and, if asked, the plain files that should be copies of it.
func (v *verifier) version(ctx context.Context, version *manifest.Snapshot, plain bool) error {
	v.report.Versions++
	unseen := func(yield func(keyedEntry, error) bool) {
		stopped := errors.New("stopped")
		err := v.reach.Walk(ctx, version, func(key string, entry *stored.Entry) error {
			id := string(entry.GetObject().GetId())
			if id == "" || v.objects[id] {
				return nil
			}
			if v.objects[id] = true; !yield(keyedEntry{Key: key, Value: entry}, nil) {
				return stopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(keyedEntry{}, err)
		}
	}
	return v.note(parallel.Each(ctx, v.history.Store().Traits().Parallel, unseen, func(ctx context.Context, row keyedEntry) error {
		object, err := v.object(ctx, version, row)
		if err == nil && plain {
			err = v.plainCopy(ctx, row.Key, object)
		}
		return v.note(err)
	}))
}

// object reads an entry's object, and returns it with its checksums.
func (v *verifier) object(ctx context.Context, version *manifest.Snapshot, row keyedEntry) (*stored.Object, error) {
	object, err := v.history.WithChecksums(ctx, row.Value.Object)
	// A document is in its table, which was checked.
	if err != nil || manifest.IsDocument(row.Key) {
		return object, err
	}
	var read *stored.Object
	err = copyObject(ctx, version, row.Key, object, func(contents io.WriterTo) (err error) {
		read, err = manifest.Checksums(contents)
		return err
	})
	if err != nil {
		return nil, err
	}
	read.Id, read.Stamp = object.Id, object.Stamp
	v.mu.Lock()
	defer v.mu.Unlock()
	v.report.Files, v.report.Bytes = v.report.Files+1, v.report.Bytes+uint64(read.Size)
	if !manifest.IsChecked(object) {
		v.learned = append(v.learned, read)
	}
	return read, nil
}

// plainCopy checks a plain file that has its object's stamp. With another stamp, it is an edit.
func (v *verifier) plainCopy(ctx context.Context, key string, object *stored.Object) error {
	plain := v.history.Store().Plain()
	found, err := checksumsOf(ctx, plain, key)
	if err == nil && found.GetStamp() == object.Stamp && !slices.Equal(found.Checksums, object.Checksums) {
		return fault.Damaged.Errorf("%s fails its checksum", plain.Name(key))
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", plain.Name(key), err)
	}
	return nil
}
