package manifest

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

const (
	// TablesFolder holds the files of pages.
	TablesFolder = "tables"

	pageSize = 16 << 10 // a page is closed once it is this large
	// smallLeaf is the size of the leaves that a few edits make. The next few edits then copy little.
	smallLeaf = 2 << 10
	fewEdits  = 8
	// largestCompressed bounds a page that is stored as a zstd frame, once decoded. Frozen.
	largestCompressed = 64 << 10
	// firstOfFrame starts a zstd frame, and no Page.
	firstOfFrame = 0x28
	// Only a page that holds one huge document is larger, and it is read once.
	largestCachedPage = 256 << 10
)

// cachedPages is how many decoded pages, of about 30 KiB, are worth keeping. A folder gives one again in microseconds.
func cachedPages(traits storage.Traits) int {
	if traits.SlowRequests {
		return 1024
	}
	return 256
}

type pageID struct {
	file     string
	offset   uint64
	checksum uint32
}

func idOf(ref *stored.PageRef) pageID {
	return pageID{string(ref.GetFile()), ref.GetOffset(), ref.GetChecksum()}
}

func tableKey(file []byte) string { return TablesFolder + "/" + hex.EncodeToString(file) }

// page returns a page, which must not be changed.
func (s *Snapshot) page(ctx context.Context, ref *stored.PageRef) (*stored.Page, error) {
	if page, ok := s.history.pages.Get(idOf(ref)); ok {
		return page, nil
	}
	page, err := s.readPage(ctx, ref)
	if err == nil && ref.Size <= largestCachedPage {
		s.history.pages.Add(idOf(ref), page)
	}
	return page, err
}

func (s *Snapshot) readPage(ctx context.Context, ref *stored.PageRef) (*stored.Page, error) {
	h, key := s.history, tableKey(ref.File)
	file, err := h.store.Journal().Open(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, s.missing(ctx, h.damaged(key, "is missing"))
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if size := uint64(file.Info().Size); ref.Offset > size || uint64(ref.Size) > size-ref.Offset {
		return nil, h.damaged(key, "is cut short")
	}
	data := make([]byte, ref.Size)
	if n, err := file.ReadAt(data, int64(ref.Offset)); n < len(data) {
		return nil, fmt.Errorf("reading %s: %w", h.store.Journal().Name(key), err)
	}
	return h.checkedPage(ref, data)
}

func (h *History) checkedPage(ref *stored.PageRef, data []byte) (*stored.Page, error) {
	page, ok := decodePage(data)
	if !ok || checksum.Of(data) != ref.Checksum {
		return nil, h.damaged(tableKey(ref.File), fmt.Sprintf("fails its checksum at byte %d", ref.Offset))
	}
	return page, nil
}

// appendPage appends a page in its stored form.
func appendPage(dst []byte, page *stored.Page) ([]byte, error) {
	plain, err := proto.MarshalOptions{}.MarshalAppend(dst, page)
	if err != nil || len(plain)-len(dst) > largestCompressed {
		return plain, err
	}
	compressed, err := codec.Zstd().Encode(nil, plain[len(dst):])
	if len(dst)+len(compressed) >= len(plain) {
		return plain, err
	}
	return append(plain[:len(dst)], compressed...), err
}

func decodePage(data []byte) (*stored.Page, bool) {
	page := &stored.Page{}
	if len(data) > 0 && data[0] == firstOfFrame {
		var err error
		if data, err = codec.Zstd().Decode(nil, data, largestCompressed); err != nil {
			return nil, false
		}
	}
	if proto.Unmarshal(data, page) != nil || len(page.Keys) == 0 {
		return nil, false
	}
	values, children := len(page.Values), len(page.Children)
	return page, min(values, children) == 0 && max(values, children) == len(page.Keys) && slices.IsSortedFunc(page.Keys, bytes.Compare)
}

// item is one slot of a page: a value, or the child that holds the keys from this one on.
type item struct {
	key, value []byte
	child      *stored.PageRef
}

func itemAt(page *stored.Page, i int) item {
	if len(page.Children) > 0 {
		return item{key: page.Keys[i], child: page.Children[i]}
	}
	return item{key: page.Keys[i], value: page.Values[i]}
}

// slotOf returns the first slot of a page that can hold key or anything after it.
func slotOf(page *stored.Page, key []byte) int {
	slot, found := slices.BinarySearchFunc(page.Keys, key, bytes.Compare)
	if !found && slot > 0 && len(page.Children) > 0 {
		slot--
	}
	return slot
}
