// Package manifest stores a store's immutable versions.
//
//	format                      the format's version
//	manifests/<version>/record  a Manifest: the roots of the version's tables
//	tables/<id>                 pages of copy-on-write B+ trees, shared between versions
//	chunks/<batch>/<n>          the objects that entries refer to
//	tags/<name>, published      version numbers
//	collected/<id>-<version>    empty: that version of the journal with this id was collected
//	learned/<epoch>             stamps and checksums that were found out after a commit
//	lending/<id>                a collection that may still delete second copies
//
// Creating the next manifest is the only commit point, and all that it refers to is synced first. A
// commit writes only the pages on the paths to what it changes; a reader loads only those it visits.
// Every read is checked, and gives the version's bytes or an error. Reading needs no write permission.
// All types are safe for concurrent use.
package manifest

import (
	"context"
	"errors"
	"iter"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

const manifestsFolder = "manifests"

// History is the versions of one store.
type History struct {
	store    storage.Store
	format   int
	pages    *lru.Cache[pageID, *stored.Page]
	names    objectNames
	learned  learned
	lendings lendings
	preloads preloads
	// firstHead is the newest version as this process first found it.
	firstHead atomic.Pointer[Snapshot]
	// newest is the newest version that this process has seen.
	newest          atomic.Pointer[Snapshot]
	lookingForNewer sync.Mutex
	// differences has the roots of versions' differences.
	differences *lru.Cache[uint64, *stored.PageRef]
	// claim is set in the owner's history.
	claim Claim
}

// Open opens the history of a store that has a journal.
func Open(ctx context.Context, store storage.Store) (*History, error) {
	format, err := ReadFormat(ctx, store)
	if err != nil {
		return nil, err
	}
	return historyIn(store, format)
}

func historyIn(store storage.Store, format int) (*History, error) {
	pages, err := lru.New[pageID, *stored.Page](cachedPages(store.Traits()))
	if err != nil {
		return nil, err
	}
	const cachedDifferences = 1024
	differences, err := lru.New[uint64, *stored.PageRef](cachedDifferences)
	return &History{store: store, format: format, pages: pages, differences: differences}, err
}

// Claim is a process's ownership of a store.
type Claim interface {
	// Epoch is higher than that of every earlier owner.
	Epoch() uint64
	// Confirm fails once another process has taken over.
	Confirm(context.Context) error
}

// OpenAsOwner is [Open] for the one process that commits versions.
func OpenAsOwner(ctx context.Context, store storage.Store, claim Claim) (*History, error) {
	h, err := Open(ctx, store)
	if err == nil {
		h.claim = claim
	}
	return h, err
}

// Store returns the store that holds the history.
func (h *History) Store() storage.Store { return h.store }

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

// Latest returns the newest version's number, or fault.NotFound before the first.
func (h *History) Latest(ctx context.Context) (uint64, error) {
	number, _, err := h.latest(ctx)
	return number, err
}

// latest also returns the newest version's manifest, if it has had to read that.
func (h *History) latest(ctx context.Context) (_ uint64, record *stored.Manifest, _ error) {
	var next, afterPublished, publishedIn uint64
	var names []string
	// Publishing comes after a version, so a number that is read beside the listing may be ahead of it, but never wrong.
	err := parallel.Together(func() (err error) {
		names, err = h.store.Journal().Children(ctx, manifestsFolder)
		return err
	}, func() error {
		if number, journal, err := h.readPublished(ctx); err == nil {
			afterPublished, publishedIn = number+1, journal
		}
		return nil
	})
	for _, name := range names {
		if version, err := strconv.ParseUint(strings.TrimSuffix(name, "/"), 10, 63); err == nil {
			next = max(next, version+1)
		}
	}
	var later *storage.Info
	var fenced bool
	for ; err == nil; next++ { // A listing on NFS can lag.
		err = parallel.Together(func() (err error) {
			later, err = storage.Find(ctx, h.store.Journal(), manifestKey(next))
			return err
		}, func() (err error) {
			if next == 0 {
				return nil
			}
			var key string
			key, record, err = h.followFences(ctx, next-1)
			if fenced = err == nil && record == nil && key != manifestKey(next-1); errors.Is(err, fault.Damaged) {
				return nil // That is for whoever loads the version to report.
			}
			return err
		})
		if later == nil {
			break
		}
	}
	if err != nil {
		return 0, nil, err
	}
	if fenced {
		next--
	}
	if fenced && next > 0 && afterPublished > next {
		// The version before the fence tells whether the number was published in this journal.
		_, record, _ = h.followFences(ctx, next-1)
	}
	// A lost manifest must not pass for an earlier history.
	if afterPublished > next && (record == nil || publishedIn == 0 || publishedIn == record.JournalId) {
		next, record = afterPublished, nil
	}
	if next == 0 {
		return 0, nil, fault.Because(fault.NoJournal, nil, fault.NotFound.Errorf("%s has no version yet", h.store.Location()))
	}
	return next - 1, record, nil
}

// Record returns a version's manifest as it was stored, which does not say whether it was collected since.
func (h *History) Record(ctx context.Context, version uint64) (*stored.Manifest, error) {
	if _, record, err := h.followFences(ctx, version); record != nil || err != nil {
		return record, err
	}
	// Listing also makes NFS forget a cached "no such file".
	latest, err := h.Latest(ctx)
	if err != nil {
		return nil, err
	}
	if version > latest {
		return nil, fault.NotFound.Errorf("%s has no version %d: the newest is %d", h.store.Location(), version, latest)
	}
	key, record, err := h.followFences(ctx, version)
	if record == nil && err == nil {
		return nil, h.damaged(key, "is missing")
	}
	return record, err
}

// Load returns a version that has not been collected.
func (h *History) Load(ctx context.Context, version uint64) (*Snapshot, error) {
	record, err := h.Record(ctx, version)
	if err != nil {
		return nil, err
	}
	if record.Collected, err = h.isCollected(ctx, record); err != nil {
		return nil, err
	}
	if record.Collected {
		// A replaced owner may have marked a version that its successor tagged. It deleted nothing.
		if tagged, err := h.isTagged(ctx, record.Version); err != nil || !tagged {
			return nil, errors.Join(err, collectedError(record.Version))
		}
	}
	return h.snapshotOf(record)
}

func (h *History) snapshotOf(record *stored.Manifest) (*Snapshot, error) {
	if err := checkFeatures(record); err != nil {
		return nil, err
	}
	return &Snapshot{Manifest: record, history: h}, nil
}

// Head loads the newest version.
func (h *History) Head(ctx context.Context) (*Snapshot, error) {
	version, record, err := h.latest(ctx)
	if err != nil {
		return nil, err
	}
	if record == nil {
		if record, err = h.Record(ctx, version); err != nil {
			return nil, err
		}
	}
	head, err := h.snapshotOf(record)
	if err == nil {
		h.firstHead.CompareAndSwap(nil, head)
		h.noteVersion(head)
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
		var collected map[string]bool
		for next := latest + 1; next > 0; next-- {
			record, err := h.Record(ctx, next-1)
			if err == nil && collected == nil {
				collected, err = h.tombstones(ctx)
			}
			if err != nil {
				record = nil
			} else if collected[tombstoneKey(record)] {
				record.Collected = true
			}
			if !yield(record, err) {
				return
			}
		}
	}
}
