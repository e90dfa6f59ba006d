package manifest

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/storage"
)

const tagsFolder = "tags"

var tagPattern = regexp.MustCompile(`^[\pL\pN_][\pL\pN_.+@-]*$`)

// tagKey spells a name in hex, so that tags differ by case on every file system.
func tagKey(name string) (string, error) {
	return tagsFolder + "/" + hex.EncodeToString([]byte(name)), CheckTagName(name)
}

// CheckTagName refuses a name that cannot be a tag.
func CheckTagName(name string) error {
	if !tagPattern.MatchString(name) || len(name) > 100 || name == "latest" || strings.Trim(name, "0123456789") == "" {
		return fault.Invalid.Errorf("%q cannot be a tag: use up to 100 bytes of letters, digits and _.+@-, "+
			`and neither a number nor "latest"`, name)
	}
	return nil
}

// tag is what a tag's file holds.
type tag struct {
	version uint64
	// newest was the newest version when the tag was made. No later object is a holder that the tag relies on.
	newest uint64
}

func (h *History) readTag(ctx context.Context, key string) (t tag, _ error) {
	data, err := h.readSealed(ctx, key)
	if err != nil {
		return t, err
	}
	if count, _ := fmt.Sscan(string(data), &t.version, &t.newest); count == 0 { // Format 1 has only the first.
		return t, h.damaged(key, "holds no version number")
	}
	t.newest = max(t.newest, t.version)
	return t, nil
}

// Resolve returns the number of a version given as a number, a tag or "latest".
func (h *History) Resolve(ctx context.Context, version string) (uint64, error) {
	if version == "latest" {
		return h.Latest(ctx)
	}
	if number, err := strconv.ParseUint(version, 10, 63); err == nil {
		_, err = h.Record(ctx, number)
		return number, err
	}
	if key, err := tagKey(version); err == nil {
		if t, err := h.readTag(ctx, key); !errors.Is(err, fs.ErrNotExist) {
			return t.version, err
		}
	}
	return 0, fault.Because(fault.NoSuchVersion, nil, fault.NotFound.Errorf("%s has no version or tag %q", h.store.Location(), version))
}

// Tags returns the version of every tag.
func (h *History) Tags(ctx context.Context) (map[string]uint64, error) {
	tags, err := h.readTags(ctx)
	if err != nil {
		return nil, err
	}
	versions := map[string]uint64{}
	for name, t := range tags {
		versions[name] = t.version
	}
	return versions, nil
}

func (h *History) readTags(ctx context.Context) (map[string]tag, error) {
	tags := map[string]tag{}
	for info, err := range h.store.Journal().List(ctx, tagsFolder) {
		if err != nil {
			return nil, err
		}
		name, err := hex.DecodeString(strings.TrimPrefix(info.Key, tagsFolder+"/"))
		if err != nil {
			continue // a file manager's droppings
		}
		t, err := h.readTag(ctx, info.Key)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		}
		if err != nil {
			return nil, err
		}
		tags[string(name)] = t
	}
	return tags, nil
}

func (h *History) isTagged(ctx context.Context, version uint64) (bool, error) {
	tags, err := h.Tags(ctx)
	return slices.Contains(slices.Collect(maps.Values(tags)), version), err
}

// CheckTag fails if a name is taken by a tag of another version. A tag does not move.
func (h *History) CheckTag(ctx context.Context, name string, version uint64) error {
	key, err := tagKey(name)
	if err != nil {
		return err
	}
	switch current, err := h.readTag(ctx, key); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil || current.version == version:
		return err
	default:
		return fault.Exists.Errorf("tag %q already names version %d: delete it first", name, current.version)
	}
}

// SetTag names a version. Only the owner may call it, since it also collects.
func (s *Snapshot) SetTag(ctx context.Context, publisher storage.Publisher, name string) error {
	h := s.history
	key, _ := tagKey(name)
	if err := cmp.Or(h.CheckTag(ctx, name, s.Version), h.claim.Confirm(ctx)); err != nil {
		return err
	}
	if _, err := publisher.Record(ctx, key, checksum.Seal(fmt.Appendln(nil, s.Version, s.newestKnown().Version)), nil); err != nil {
		return err
	}
	// A successor that started before the tag existed may be collecting the version.
	return h.claim.Confirm(ctx)
}

// DeleteTag removes a tag. Only the owner may call it.
func (h *History) DeleteTag(ctx context.Context, publisher storage.Publisher, name string) error {
	key, err := tagKey(name)
	if err != nil {
		return err
	}
	file, err := h.store.Journal().Stat(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.NotFound.Errorf("there is no tag %q", name)
	}
	if err := cmp.Or(err, h.claim.Confirm(ctx)); err != nil {
		return err
	}
	if err := publisher.Erase(ctx, file); err != nil {
		return err
	}
	return h.store.Sync(ctx)
}
