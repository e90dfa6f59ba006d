package manifest

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// An owner that is paused just before it creates a manifest must not commit after a takeover, since its
// successor's writes were checked against the version before. So the successor first creates a fence under
// that very name. A fence is no version: it names the place where the version will be instead.

func manifestKey(version uint64) string { return fmt.Sprintf("%s/%d/record", manifestsFolder, version) }

func keyBehind(fence *stored.Manifest) string {
	return fmt.Sprintf("%s/%d-%d/record", manifestsFolder, fence.Version, fence.Epoch)
}

// readManifest returns nil if the key is absent.
func (h *History) readManifest(ctx context.Context, key string, version uint64) (*stored.Manifest, error) {
	data, err := h.readSealed(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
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

// followFences returns the key where a version's manifest belongs, and that manifest if it exists.
func (h *History) followFences(ctx context.Context, version uint64) (key string, _ *stored.Manifest, _ error) {
	passed := map[string]bool{}
	for key = manifestKey(version); !passed[key]; {
		record, err := h.readManifest(ctx, key, version)
		if !record.GetFence() {
			return key, record, err
		}
		passed[key], key = true, keyBehind(record)
	}
	return key, nil, h.damaged(key, "leads back to itself")
}

// errVersionExists says that an earlier owner has committed a version of that number.
var errVersionExists = errors.New("an earlier owner committed it first")

// create stores a manifest, or a fence, behind the fences of this owner and earlier ones.
func (h *History) create(ctx context.Context, record *stored.Manifest) error {
	data, err := proto.Marshal(record)
	if err != nil {
		return err
	}
	data = checksum.Seal(data)
	for key := manifestKey(record.Version); ; {
		err := h.store.Create(ctx, key, data, storage.Readers)
		if !errors.Is(err, fs.ErrExist) {
			if err != nil {
				return errors.Join(err, ErrUncertain)
			}
			return nil
		}
		// Listing makes NFS forget a cached "no such file".
		if _, err := h.store.Journal().Children(ctx, manifestsFolder); err != nil {
			return err
		}
		switch other, err := h.readManifest(ctx, key, record.Version); {
		case err != nil:
			return err
		case other == nil:
			return h.damaged(key, "is missing")
		case other.Epoch > record.Epoch:
			return fault.Unavailable.Errorf("another owner (epoch %d) has taken over version %d", other.Epoch, record.Version)
		case !other.Fence:
			return fault.Unavailable.Errorf("version %d: %w", record.Version, errVersionExists)
		default:
			key = keyBehind(other)
		}
	}
}

// FencePredecessors keeps every earlier owner from committing another version. The owner calls it before
// it loads the newest version, unless its predecessor is known to have no commit under way.
func (h *History) FencePredecessors(ctx context.Context) error {
	fence := &stored.Manifest{Epoch: h.claim.Epoch(), Fence: true}
	if latest, err := h.Latest(ctx); err == nil {
		fence.Version = latest + 1
	} else if !errors.Is(err, fault.NotFound) {
		return err
	}
	for ; ; fence.Version++ {
		if err := h.create(ctx, fence); !errors.Is(err, errVersionExists) {
			return err
		}
	}
}

// withdrawIfForeign deletes a manifest that has landed in another journal. No fence stands in the way of an owner
// that was paused while its store was removed and made again.
func (h *History) withdrawIfForeign(ctx context.Context, created *stored.Manifest) error {
	_, first, err := h.followFences(ctx, 0)
	if err != nil || first.GetJournalId() == created.JournalId {
		return err
	}
	key, found, err := h.followFences(ctx, created.Version)
	if err != nil || found.GetJournalId() != created.JournalId {
		return err
	}
	return errors.Join(h.store.Delete(ctx, key), h.store.Sync(ctx))
}
