// Package plainview keeps the plain view, which is the ordinary Zarr store, in step with the versions.
//
// In one direction it publishes a version, key by key. In the other it finds edits: plain keys whose
// contents another tool has changed. An edit becomes a version of its own, unless writes are waiting for
// that key. Then it is a conflict, and both are kept until the user chooses.
//
// The package makes no version itself, and schedules nothing. Publishing, and taking in [Findings], must not
// overlap each other or a commit. The methods that only look are safe for concurrent use.
package plainview

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// Claim is the caller's ownership of the store.
type Claim interface {
	// CheckFence fails once another process has taken over.
	CheckFence() error
	// Confirm asks the store whether this process is still the owner.
	Confirm(context.Context) error
	Publisher() storage.Publisher
}

// Keeper knows what the plain view holds.
type Keeper struct {
	store   storage.Store
	history *manifest.History
	claim   Claim
	medium  medium
	head    func() *manifest.Snapshot

	record    *manifest.PublishedRecord
	published atomic.Pointer[manifest.Snapshot]
	// attempted is the last version whose publishing may have begun.
	attempted atomic.Pointer[manifest.Snapshot]
	// recording returns once the last record of what is published has been written, if that was left to the background.
	recording atomic.Pointer[func() error]
	conflicts conflicts
	losses    losses
}

// look tells what a plain key holds, or nil if it is absent.
type look func(ctx context.Context, key string) (*storage.Info, error)

// medium is what differs between a plain view in a folder and one in a bucket.
type medium interface {
	// canBeRemoved reports whether the plain view exists apart from its keys.
	canBeRemoved() bool
	// isRemoved and isFile report whether nothing, or a file, is in the plain view's place.
	isRemoved() bool
	isFile() bool
	// lookAt returns the cheapest way to look at some keys, and lookers how many goroutines should share it.
	lookAt(ctx context.Context, keys []string) (look, error)
	lookers(keys int) int
	// publishers is how many keys to change at once.
	publishers() int
	// hidesStamp reports whether a listed file has an object's stamp, although the listing does not show it.
	hidesStamp(ctx context.Context, object *stored.Object, listed storage.Info) (bool, error)
	// begin readies a publication, which an earlier attempt has begun if it is resumed.
	begin(ctx context.Context, p *publication, resumed bool) error
	// makeDurable makes the next sync cover a change that a predecessor made before it died.
	makeDurable(ctx context.Context, p *publication, ch change, now *storage.Info) error
	// revertLate returns the edits that are truly another tool's.
	revertLate(ctx context.Context, edits []*edit) ([]*edit, error)
	// lendable returns the keys of the objects that a collection may delete, since their plain keys stand in for them.
	lendable(ctx context.Context) (map[string]bool, error)
	// addExposed adds the keys of a version that an interrupted publisher could still change.
	addExposed(ctx context.Context, version *manifest.Snapshot, keys map[string]bool) error
}

func newKeeper(store storage.Store, fsys vfs.FS) *Keeper {
	k := &Keeper{store: store}
	if k.medium = (folder{k, fsys}); store.Traits().Medium == storage.InBucket {
		k.medium = bucket{k}
	}
	return k
}

// Open returns the keeper of a claimed store. head returns its newest version, and fsys is a folder's file system.
func Open(ctx context.Context, head func() *manifest.Snapshot, claim Claim, fsys vfs.FS) (*Keeper, error) {
	newest := head()
	k := newKeeper(newest.History().Store(), fsys)
	k.history, k.claim, k.head = newest.History(), claim, head
	k.attempted.Store(newest)
	k.record = newest.PublishedRecord(claim.Publisher())
	number, err := k.record.Read(ctx)
	if errors.Is(err, fault.Damaged) {
		slog.Warn("every key will be published again", "cause", err)
		if err = claim.CheckFence(); err == nil {
			err = k.record.Set(ctx, 0)
		}
	}
	if err != nil {
		return nil, err
	}
	published := newest
	if number != newest.Version {
		// If the record is so old that its version was collected, every key is looked at.
		if published, err = k.history.Load(ctx, number); errors.Is(err, fault.NotFound) {
			published, err = k.history.Empty(), nil
		}
	}
	k.published.Store(published)
	return k, err
}

// Published returns the version that the plain view holds in full.
func (k *Keeper) Published() *manifest.Snapshot { return k.published.Load() }

// IsCurrent reports whether the plain view holds the newest version.
func (k *Keeper) IsCurrent() bool { return k.head() == k.Published() }

// Conflicts lists the contested keys. A node is its path and a "/".
func (k *Keeper) Conflicts() []string { return k.conflicts.keys() }

// ConflictError returns the error that names the conflicts.
func (k *Keeper) ConflictError() error { return conflictError(k.conflicts.keys()) }

// RefuseContested fails if any key is below a contested node, where neither a read nor a write has one meaning.
func (k *Keeper) RefuseContested(keys []string) error { return k.conflicts.refuse(keys) }

func (k *Keeper) findPlain(ctx context.Context, key string) (*storage.Info, error) {
	return storage.Find(ctx, k.store.Plain(), key)
}
