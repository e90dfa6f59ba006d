package manifest

import (
	"bytes"
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// packSize is where a file of pages is closed. One live page keeps its whole file from collection.
const packSize = 4 << 20

// pack rewrites trees. The new pages of a commit share a file, and so one fsync.
type pack struct {
	base *Snapshot
	file []byte
	data []byte
	// decoded has the file's pages while it is small, for the cache. They take ten times the room of data.
	decoded map[pageID]*stored.Page
	// leafSize is for the update in hand.
	leafSize int
}

// edit sets a key, or removes it if value is nil.
type edit struct{ key, value []byte }

// update returns the root of a tree with new values for some keys. A nil value removes its key.
// growsSlowly says that each small commit adds a row to the tree.
func (p *pack) update(ctx context.Context, root *stored.PageRef, values map[string][]byte, growsSlowly bool) (*stored.PageRef, error) {
	edits := make([]edit, 0, len(values))
	for _, key := range slices.Sorted(maps.Keys(values)) {
		edits = append(edits, edit{[]byte(key), values[key]})
	}
	// In a bucket, more pages would cost their readers more than they save.
	if p.leafSize = pageSize; growsSlowly && len(edits) <= fewEdits && !p.base.history.store.Traits().SlowRequests {
		p.leafSize = smallLeaf
	}
	items, err := p.rewrite(ctx, root, edits)
	for err == nil && len(items) > 0 && (len(items) > 1 || items[0].child == nil) {
		items, err = p.paginate(ctx, items)
	}
	if err != nil || len(items) == 0 {
		return nil, err
	}
	return items[0].child, nil
}

// rewrite returns the items that a page has after the edits.
func (p *pack) rewrite(ctx context.Context, ref *stored.PageRef, edits []edit) ([]item, error) {
	page, err := p.page(ctx, ref)
	if err != nil {
		return nil, err
	}
	if len(page.Children) == 0 {
		return editLeaf(page, edits), nil
	}
	var items []item
	for slot, child := range page.Children {
		mine := len(edits)
		if slot+1 < len(page.Keys) {
			mine, _ = slices.BinarySearchFunc(edits, page.Keys[slot+1], func(e edit, key []byte) int { return bytes.Compare(e.key, key) })
		}
		if mine == 0 {
			items = append(items, itemAt(page, slot))
			continue
		}
		below, err := p.rewrite(ctx, child, edits[:mine])
		if err == nil {
			below, err = p.paginate(ctx, below)
		}
		if err != nil {
			return nil, err
		}
		items, edits = append(items, below...), edits[mine:]
	}
	return items, nil
}

// page also finds those that are not stored yet. A tree without a root has one empty page.
func (p *pack) page(ctx context.Context, ref *stored.PageRef) (*stored.Page, error) {
	if ref == nil {
		return &stored.Page{}, nil
	}
	if p.file == nil || !bytes.Equal(ref.File, p.file) {
		return p.base.page(ctx, ref)
	}
	return p.base.history.checkedPage(ref, p.data[ref.Offset:][:ref.Size])
}

func editLeaf(page *stored.Page, edits []edit) []item {
	items, slot := make([]item, 0, len(page.Keys)+len(edits)), 0
	for _, e := range edits {
		for ; slot < len(page.Keys) && bytes.Compare(page.Keys[slot], e.key) <= 0; slot++ {
			if !bytes.Equal(page.Keys[slot], e.key) {
				items = append(items, itemAt(page, slot))
			}
		}
		if e.value != nil {
			items = append(items, item{key: e.key, value: e.value})
		}
	}
	for ; slot < len(page.Keys); slot++ {
		items = append(items, itemAt(page, slot))
	}
	return items
}

func (it item) size() int { return len(it.key) + len(it.value) + len(it.child.GetFile()) + 16 }

// paginate stores items in pages of about equal size, and returns the items that refer to those.
func (p *pack) paginate(ctx context.Context, items []item) ([]item, error) {
	total, full := 0, pageSize
	if len(items) > 0 && items[0].child == nil {
		full = p.leafSize
	}
	for _, it := range items {
		total += it.size()
	}
	target := total / (total/full + 1)
	var parents []item
	page, size := &stored.Page{}, 0
	for i, it := range items {
		page.Keys, size = append(page.Keys, it.key), size+it.size()
		if it.child != nil {
			page.Children = append(page.Children, it.child)
		} else {
			page.Values = append(page.Values, it.value)
		}
		// A huge value gets a page to itself, so that changing its neighbour does not copy it.
		if size > target || i+1 == len(items) || items[i+1].size() > full {
			ref, err := p.add(ctx, page)
			if err != nil {
				return nil, err
			}
			parents = append(parents, item{key: page.Keys[0], child: ref})
			page, size = &stored.Page{}, 0
		}
	}
	return parents, nil
}

func (p *pack) add(ctx context.Context, page *stored.Page) (*stored.PageRef, error) {
	if len(p.data) >= packSize {
		if err := p.flush(ctx); err != nil {
			return nil, err
		}
	}
	if p.file == nil {
		p.file, p.decoded = randomBytes(16), map[pageID]*stored.Page{}
	}
	offset := len(p.data)
	var err error
	if p.data, err = appendPage(p.data, page); err != nil {
		return nil, err
	}
	encoded := p.data[offset:]
	ref := &stored.PageRef{File: p.file, Offset: uint64(offset), Size: uint32(len(encoded)), Checksum: checksum.Of(encoded)}
	if p.decoded[idOf(ref)] = page; len(p.data) > largestCachedPage {
		clear(p.decoded)
	}
	return ref, nil
}

func (p *pack) flush(ctx context.Context) error {
	if p.file == nil {
		return nil
	}
	h := p.base.history
	if _, err := h.store.Put(ctx, tableKey(p.file), bytes.NewReader(p.data)); err != nil {
		return err
	}
	for id, page := range p.decoded {
		h.pages.Add(id, page)
	}
	p.file, p.data, p.decoded = nil, p.data[:0], nil
	return nil
}

func randomBytes(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.Read(data) // it never fails
	return data
}
