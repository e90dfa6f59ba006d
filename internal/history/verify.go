package history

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

// Verifier reads files and collects what is wrong with them.
type Verifier struct {
	history *manifest.History
	reach   *manifest.Reach
	objects map[string]bool // by id

	mu     sync.Mutex
	Report *api.VerifyResponse
	// Learned are the adopted objects that had no checksums until they were read.
	Learned []*stored.Object
}

// NewVerifier returns a verifier that has read nothing.
func NewVerifier(history *manifest.History) *Verifier {
	return &Verifier{history: history, reach: manifest.NewReach(), objects: map[string]bool{}, Report: &api.VerifyResponse{}}
}

// Verify reads every version that is not collected, and the plain view. It changes nothing.
// Damage is in the report; an error means that it could not look.
func Verify(ctx context.Context, history *manifest.History) (*api.VerifyResponse, error) {
	v := NewVerifier(history)
	return v.Report, v.All(ctx)
}

// Note records damage, and returns any other error.
func (v *Verifier) Note(err error) error {
	if !errors.Is(err, fault.Damaged) {
		return err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	if len(v.Report.Problems) < maxProblems && !slices.Contains(v.Report.Problems, err.Error()) {
		v.Report.Problems = append(v.Report.Problems, err.Error())
	}
	return nil
}

// All reads every version that is not collected, and the plain view if it holds the newest.
func (v *Verifier) All(ctx context.Context) error {
	published, err := v.history.Published(ctx)
	if v.Note(err) != nil {
		return err
	}
	if _, err := v.history.Tags(ctx); v.Note(err) != nil {
		return err
	}
	newest := true
	for record, err := range v.history.Log(ctx) {
		var version *manifest.Snapshot
		if err == nil && !record.Collected {
			if version, err = v.history.Load(ctx, record.Version); err == nil {
				err = v.Version(ctx, version, newest && record.Version == published)
			}
		}
		// A version that is collected meanwhile is not damaged.
		if newest = false; !errors.Is(err, fault.NotFound) && v.Note(err) != nil {
			return err
		}
	}
	return nil
}

// Version reads what no version before it shared and, if asked, the plain files that should be copies of it.
func (v *Verifier) Version(ctx context.Context, version *manifest.Snapshot, plain bool) error {
	v.Report.Versions++
	unseen := func(yield func(manifest.KeyedEntry, error) bool) {
		stopped := errors.New("stopped")
		err := v.reach.Walk(ctx, version, func(key string, entry *stored.Entry) error {
			id := string(entry.GetObject().GetId())
			if id == "" || v.objects[id] {
				return nil
			}
			if v.objects[id] = true; !yield(manifest.KeyedEntry{Key: key, Value: entry}, nil) {
				return stopped
			}
			return nil
		})
		if err != nil && !errors.Is(err, stopped) {
			yield(manifest.KeyedEntry{}, err)
		}
	}
	return v.Note(parallel.Each(ctx, v.history.Store().Traits().Parallel, unseen, func(ctx context.Context, row manifest.KeyedEntry) error {
		object, err := v.object(ctx, version, row)
		if err == nil && plain {
			err = v.plainCopy(ctx, row.Key, object)
		}
		return v.Note(err)
	}))
}

// object reads an entry's object, and returns it with its checksums.
func (v *Verifier) object(ctx context.Context, version *manifest.Snapshot, row manifest.KeyedEntry) (*stored.Object, error) {
	object, err := v.history.WithChecksums(ctx, row.Value.Object)
	// A document is in its table, which was checked.
	if err != nil || manifest.IsDocument(row.Key) {
		return object, err
	}
	var read *stored.Object
	err = version.UseObject(ctx, row.Key, object, func(contents io.WriterTo) (err error) {
		read, err = manifest.Checksums(contents)
		return err
	})
	if err != nil {
		return nil, err
	}
	read.Id, read.Stamp = object.Id, object.Stamp
	v.mu.Lock()
	defer v.mu.Unlock()
	v.Report.Files, v.Report.Bytes = v.Report.Files+1, v.Report.Bytes+uint64(read.Size)
	if !manifest.IsChecked(object) {
		v.Learned = append(v.Learned, read)
	}
	return read, nil
}

// plainCopy checks a plain file that has its object's stamp. With another stamp, it is an edit.
func (v *Verifier) plainCopy(ctx context.Context, key string, object *stored.Object) error {
	plain := v.history.Store().Plain()
	found, err := manifest.ReadChecksums(ctx, plain, key)
	if err == nil && found.GetStamp() == object.Stamp && !slices.Equal(found.Checksums, object.Checksums) {
		return fault.Damaged.Errorf("%s fails its checksum", plain.Name(key))
	}
	if err != nil {
		return fmt.Errorf("reading %s: %w", plain.Name(key), err)
	}
	return nil
}
