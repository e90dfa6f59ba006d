// Package history exports and verifies versions. It needs neither an owner nor write permission.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

const maxProblems = 1000

// Verifier reads files and collects what is wrong with them.
type Verifier struct {
	history *manifest.History
	walk    walk

	mu     sync.Mutex
	Report *api.VerifyResponse
	// Learns says to record the checksums of adopted objects, which only the owner may.
	Learns bool
}

// NewVerifier returns a verifier that has read nothing.
func NewVerifier(history *manifest.History) *Verifier {
	return &Verifier{history: history, walk: newWalk(), Report: &api.VerifyResponse{}}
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
	for version, err := range keptVersions(ctx, v.history) {
		if err == nil {
			err = v.Version(ctx, version, newest && version.Version == published)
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
	return v.Note(parallel.Each(ctx, v.history.Store().Traits().Parallel, v.walk.unseen(ctx, version), func(ctx context.Context, row manifest.KeyedEntry) error {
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
	read, err := version.CheckObject(ctx, row.Key, object, v.Learns)
	if err != nil {
		return nil, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.Report.Files, v.Report.Bytes = v.Report.Files+1, v.Report.Bytes+uint64(read.Size)
	return read, nil
}

// plainCopy checks a plain file that has its object's stamp. With another stamp, it is an edit.
func (v *Verifier) plainCopy(ctx context.Context, key string, object *stored.Object) error {
	plain := v.history.Store().Plain()
	found, err := manifest.ReadChecksums(ctx, plain, key)
	if err != nil {
		return fmt.Errorf("reading %s: %w", plain.Name(key), err)
	}
	if found == nil || slices.Equal(found.Checksums, object.Checksums) {
		return nil
	}
	stamped, err := v.history.IsStamped(ctx, object, &storage.Info{Size: object.Size, Stamp: found.Stamp})
	if stamped {
		return fault.Damaged.Errorf("%s fails its checksum", plain.Name(key))
	}
	return err
}
