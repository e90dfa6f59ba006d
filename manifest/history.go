// Package manifest stores a store's immutable versions.
//
//	format                      the format's version
//	manifests/<version>/record  a Manifest: the roots of the version's tables
//	tables/<id>                 pages of copy-on-write B+ trees, shared between versions
//	chunks/<batch>/<n>          the objects that entries refer to
//	tags/<name>, published      version numbers
//
// Creating the next manifest is the only commit point, and all that it refers to is synced first. A
// commit writes only the pages on the paths to what it changes; a reader loads only those it visits.
// Every read is checked, and gives the version's bytes or an error. Reading needs no write permission.
// All types are safe for concurrent use.
package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"strconv"
	"strings"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	manifestsFolder = "manifests"
	publishedKey    = "published"
)

// History is the versions of one store.
type History struct {
	store  storage.Store
	pages  *lru.Cache[pageID, *stored.Page]
	names  objectNames
	newest atomic.Pointer[Snapshot] // that this process has seen
}

// Open opens the history of a store that has a journal.
func Open(ctx context.Context, store storage.Store) (*History, error) {
	if err := CheckFormat(ctx, store); err != nil {
		return nil, err
	}
	pages, err := lru.New[pageID, *stored.Page](cachedPages)
	return &History{store: store, pages: pages}, err
}

// Store returns the store that holds the history.
func (h *History) Store() storage.Store { return h.store }

func manifestKey(version uint64) string { return fmt.Sprintf("%s/%d/record", manifestsFolder, version) }

func (h *History) damaged(key, what string) error {
	return fault.Because(fault.HistoryDamaged, nil, fault.Damaged.Errorf("%s %s", h.store.Journal().Name(key), what))
}

func (h *History) readSealed(ctx context.Context, key string) ([]byte, error) {
	sealed, err := h.store.Journal().ReadAll(ctx, key)
	if err != nil {
		return nil, err
	}
	data, intact := checksum.Unseal(sealed)
	if !intact {
		return nil, h.damaged(key, "fails its checksum")
	}
	return data, nil
}

func (h *History) readNumber(ctx context.Context, key string) (uint64, error) {
	data, err := h.readSealed(ctx, key)
	if err != nil {
		return 0, err
	}
	number, err := strconv.ParseUint(strings.TrimSpace(string(data)), 10, 64)
	if err != nil {
		return 0, h.damaged(key, "holds no version number")
	}
	return number, nil
}

func (h *History) writeNumber(ctx context.Context, key string, number uint64) error {
	return h.store.Replace(ctx, key, checksum.Seal(fmt.Appendln(nil, number)), storage.Readers)
}

// Latest returns the newest version's number, or fault.NotFound before the first.
func (h *History) Latest(ctx context.Context) (uint64, error) {
	names, err := h.store.Journal().Children(ctx, manifestsFolder)
	if err != nil {
		return 0, err
	}
	var next uint64
	for _, name := range names {
		if version, err := strconv.ParseUint(strings.TrimSuffix(name, "/"), 10, 63); err == nil {
			next = max(next, version+1)
		}
	}
	// A listing on NFS can lag.
	for ; err == nil; next++ {
		_, err = h.store.Journal().Stat(ctx, manifestKey(next))
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return 0, err
	}
	next--
	// A lost manifest must not pass for an earlier history.
	if published, err := h.readNumber(ctx, publishedKey); err == nil {
		next = max(next, published+1)
	}
	if next == 0 {
		return 0, fault.Because(fault.NoJournal, nil, fault.NotFound.Errorf("%s has no version yet", h.store.Location()))
	}
	return next - 1, nil
}

// Record returns a version's manifest, collected or not.
func (h *History) Record(ctx context.Context, version uint64) (*stored.Manifest, error) {
	key := manifestKey(version)
	data, err := h.readSealed(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		// Listing also makes NFS forget a cached "no such file".
		latest, listErr := h.Latest(ctx)
		if listErr != nil {
			return nil, listErr
		}
		if version > latest {
			return nil, fault.NotFound.Errorf("%s has no version %d: the newest is %d", h.store.Location(), version, latest)
		}
		if data, err = h.readSealed(ctx, key); errors.Is(err, fs.ErrNotExist) {
			return nil, h.damaged(key, "is missing")
		}
	}
	if err != nil {
		return nil, err
	}
	record := &stored.Manifest{}
	if proto.Unmarshal(data, record) != nil || record.Version != version {
		return nil, h.damaged(key, "is not the manifest of that version")
	}
	return record, nil
}

// Load returns a version that has not been collected.
func (h *History) Load(ctx context.Context, version uint64) (*Snapshot, error) {
	record, err := h.Record(ctx, version)
	if err != nil {
		return nil, err
	}
	if record.Collected {
		// A replaced owner may have marked a version that its successor tagged. It deleted nothing.
		if tagged, err := h.isTagged(ctx, version); err != nil || !tagged {
			return nil, errors.Join(err, collectedError(version))
		}
	}
	return &Snapshot{Manifest: record, history: h}, nil
}

func collectedError(version uint64) error {
	return fault.Because(fault.VersionCollected, nil, fault.NotFound.Errorf("version %d was collected", version))
}

// Head loads the newest version.
func (h *History) Head(ctx context.Context) (*Snapshot, error) {
	version, err := h.Latest(ctx)
	if err != nil {
		return nil, err
	}
	head, err := h.Load(ctx, version)
	if err == nil {
		h.newest.Store(head)
	}
	return head, err
}

// Empty returns a snapshot with no keys, which is no version.
func (h *History) Empty() *Snapshot { return &Snapshot{Manifest: &stored.Manifest{}, history: h} }

// Log yields every version's manifest, newest first.
func (h *History) Log(ctx context.Context) iter.Seq2[*stored.Manifest, error] {
	return func(yield func(*stored.Manifest, error) bool) {
		latest, err := h.Latest(ctx)
		if err != nil {
			yield(nil, err)
			return
		}
		for next := latest + 1; next > 0; next-- {
			if !yield(h.Record(ctx, next-1)) {
				return
			}
		}
	}
}

// Published returns the newest version that the plain view is known to hold in full.
func (h *History) Published(ctx context.Context) (uint64, error) {
	version, err := h.readNumber(ctx, publishedKey)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil // the first version is the plain view as it was found
	}
	return version, err
}

// SetPublished records that the plain view durably holds a version.
func (h *History) SetPublished(ctx context.Context, version uint64) error {
	return h.writeNumber(ctx, publishedKey, version)
}

// MarkCollected turns a manifest into a tombstone. Its name is never freed, or a paused committer could take it.
func (h *History) MarkCollected(ctx context.Context, record *stored.Manifest) error {
	record = proto.CloneOf(record)
	record.Collected = true
	data, err := proto.Marshal(record)
	if err != nil {
		return err
	}
	return h.store.Replace(ctx, manifestKey(record.Version), checksum.Seal(data), storage.Readers)
}
