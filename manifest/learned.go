package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"strconv"
	"sync"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
)

// A version holds each object's stamp, and usually its checksums. But `touch` or a copy changes the stamps,
// and a large adopted store is read only later. What the owner learns then changes no contents, so it
// goes in a table outside the versions. Each owner writes its own record, and the newest epoch's counts.
const (
	learnedFolder = "learned"
	// unsavedLimit is how many objects' rows wait in memory before they are saved.
	unsavedLimit = 1 << 13
)

type learned struct {
	// saving is held from a save's first page to its record, so that a collection sees all of it or none.
	saving sync.Mutex

	mu      sync.Mutex
	record  *stored.Learned // nil until it is loaded; never changed in place
	unsaved map[string]*stored.Object
	dirty   bool
}

func learnedKey(epoch uint64) string { return fmt.Sprintf("%s/%016x", learnedFolder, epoch) }

// learnedKeys returns the keys of the records, oldest first.
func (h *History) learnedKeys(ctx context.Context) (keys []string, _ error) {
	names, err := h.store.Journal().Children(ctx, learnedFolder)
	for _, name := range names {
		if epoch, err := strconv.ParseUint(name, 16, 64); err == nil {
			keys = append(keys, learnedKey(epoch))
		}
	}
	return keys, err
}

func (h *History) loadLearned(ctx context.Context) (*stored.Learned, error) {
	record := &stored.Learned{}
	keys, err := h.learnedKeys(ctx)
	if err != nil {
		return nil, err
	}
	if len(keys) > 0 {
		if err := h.ReadMessage(ctx, keys[len(keys)-1], record); errors.Is(err, fault.Damaged) {
			return forgetLearned(err), nil
		} else if !errors.Is(err, fs.ErrNotExist) {
			return record, err
		}
		return h.loadLearned(ctx) // a collection has replaced it with a newer one
	}
	// Format 1 has all this in its manifests. An owner saves a record before it makes the next version.
	head := h.firstHead.Load()
	if head == nil {
		head, err = h.Head(ctx)
	}
	if err == nil && head.JournalStamp != "" {
		record = &stored.Learned{Table: head.Checksums, JournalStamp: head.JournalStamp, Unchecked: true}
	}
	if errors.Is(err, fault.NotFound) {
		err = nil
	}
	return record, err
}

// forgetLearned starts afresh after damage. That makes no read wrong: what cannot be checked is an error.
func forgetLearned(cause error) *stored.Learned {
	slog.Warn("stamps and checksums will be learned again", "cause", cause)
	return &stored.Learned{Unchecked: true}
}

// current returns the record, and the unsaved row of an id if there is one.
func (h *History) current(ctx context.Context, id string) (_ *stored.Learned, _ *stored.Object, err error) {
	l := &h.learned
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.record == nil {
		record, err := h.loadLearned(ctx)
		if err != nil {
			return nil, nil, err
		}
		l.record = record
	}
	return l.record, l.unsaved[id], nil
}

// refreshLearned reports whether a process that only reads has found a newer record.
func (h *History) refreshLearned(ctx context.Context) bool {
	if h.claim != nil {
		return false
	}
	record, err := h.loadLearned(ctx)
	l := &h.learned
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil || proto.Equal(record, l.record) {
		return false
	}
	l.record = record
	return true
}

// isLostPage tells a page that is damaged or gone from a failure to read it.
func isLostPage(err error) bool {
	return errors.Is(err, fault.Damaged) || errors.Is(err, fault.NotFound)
}

// lookUpLearned returns an object's row, or nil.
func (h *History) lookUpLearned(ctx context.Context, object *stored.Object) (*stored.Object, error) {
	for {
		record, row, err := h.current(ctx, string(object.Id))
		if row != nil || err != nil {
			return row, err
		}
		row, err = Table[*stored.Object]{h.Empty(), record.Table}.Get(ctx, string(object.Id))
		if !isLostPage(err) {
			return row, err
		}
		if !h.refreshLearned(ctx) { // or else the page was only collected
			h.replaceDamaged(record, err)
		}
	}
}

func (h *History) replaceDamaged(record *stored.Learned, cause error) {
	l := &h.learned
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.record == record {
		l.record, l.dirty = forgetLearned(cause), true
	}
}

// WithChecksums returns an adopted object with the checksums that were learned for it later, if any.
func (h *History) WithChecksums(ctx context.Context, object *stored.Object) (*stored.Object, error) {
	if IsChecked(object) {
		return object, nil
	}
	row, err := h.lookUpLearned(ctx, object)
	if len(row.GetChecksums()) == 0 {
		return object, err
	}
	return &stored.Object{Id: object.Id, Size: object.Size, Stamp: object.Stamp, Checksums: row.Checksums}, nil
}

// IsStamped is [Stamped] that also accepts the stamp that was learned for the object.
func (h *History) IsStamped(ctx context.Context, object *stored.Object, file *storage.Info) (bool, error) {
	if stamped := Stamped(object, file); stamped || object == nil || file == nil || object.Size != file.Size {
		return stamped, nil
	}
	row, err := h.lookUpLearned(ctx, object)
	return row != nil && file.Matches(object.Size, row.Stamp), err
}

// Learn records that a file with an object's contents has the stamp of read, and the checksums if read has them.
// Only the owner may call it. It is durable after [History.SaveLearned].
func (h *History) Learn(ctx context.Context, object, read *stored.Object) error {
	row := &stored.Object{Stamp: read.Stamp}
	if !IsChecked(object) {
		known, err := h.WithChecksums(ctx, object)
		if row.Checksums = known.Checksums; err != nil {
			return err
		} else if IsChecked(read) {
			row.Checksums = read.Checksums
		}
	}
	l := &h.learned
	l.mu.Lock()
	if l.unsaved == nil {
		l.unsaved = map[string]*stored.Object{}
	}
	l.unsaved[string(object.Id)], l.dirty = row, true
	full := len(l.unsaved) >= unsavedLimit
	l.mu.Unlock()
	if full {
		return h.SaveLearned(ctx)
	}
	return nil
}

// Unchecked reports whether adopted objects may lack checksums, and the journal's stamp when they were adopted.
func (h *History) Unchecked(ctx context.Context) (unchecked bool, journalStamp string, _ error) {
	record, _, err := h.current(ctx, "")
	if err != nil {
		return false, "", err
	}
	return record.Unchecked, record.JournalStamp, nil
}

// SetUnchecked sets what [History.Unchecked] returns. It is durable after [History.SaveLearned].
func (h *History) SetUnchecked(ctx context.Context, unchecked bool, journalStamp string) error {
	_, _, err := h.current(ctx, "")
	if err == nil {
		l := &h.learned
		l.mu.Lock()
		defer l.mu.Unlock()
		l.record, l.dirty = &stored.Learned{Table: l.record.Table, Unchecked: unchecked, JournalStamp: journalStamp}, true
	}
	return err
}

// SaveLearned makes all that was learned durable. It does nothing if that is so already.
func (h *History) SaveLearned(ctx context.Context) error {
	h.learned.saving.Lock()
	defer h.learned.saving.Unlock()
	return h.saveLearned(ctx, nil)
}

// saveLearned also removes the rows of some ids. The caller holds saving.
func (h *History) saveLearned(ctx context.Context, removed []string) (err error) {
	l := &h.learned
	l.mu.Lock()
	rows, dirty := maps.Clone(l.unsaved), l.dirty
	l.dirty = false
	l.mu.Unlock()
	if !dirty {
		return nil
	}
	root, err := h.writeLearnedTable(ctx, rows, removed)
	l.mu.Lock()
	if err == nil {
		l.record = &stored.Learned{Table: root, Unchecked: l.record.Unchecked, JournalStamp: l.record.JournalStamp}
		maps.DeleteFunc(l.unsaved, func(id string, row *stored.Object) bool { return rows[id] == row })
	}
	record := l.record
	l.mu.Unlock()
	if err == nil {
		err = h.WriteMessage(ctx, learnedKey(h.claim.Epoch()), record)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dirty = l.dirty || err != nil
	return err
}

func (h *History) writeLearnedTable(ctx context.Context, rows map[string]*stored.Object, removed []string) (*stored.PageRef, error) {
	record, _, err := h.current(ctx, "")
	if err = cmp.Or(err, h.claim.Confirm(ctx)); err != nil {
		return nil, err
	}
	values := map[string][]byte{}
	for _, id := range removed {
		values[id] = nil
	}
	for id, row := range rows {
		if values[id], err = (proto.MarshalOptions{}).MarshalAppend([]byte{}, row); err != nil {
			return nil, err
		}
	}
	if len(values) == 0 {
		return record.Table, nil
	}
	pages := pack{base: h.Empty()}
	root, err := pages.update(ctx, record.Table, values, false)
	if isLostPage(err) {
		h.replaceDamaged(record, err)
		return h.writeLearnedTable(ctx, rows, nil)
	}
	if err == nil {
		err = pages.flush(ctx)
	}
	if err != nil {
		return nil, err
	}
	return root, h.store.Sync(ctx)
}

// PruneLearned forgets the objects that are not wanted, and deletes earlier owners' records.
func (h *History) PruneLearned(ctx context.Context, wanted func(objectKey string) bool) error {
	l := &h.learned
	l.saving.Lock()
	defer l.saving.Unlock()
	keys, err := h.learnedKeys(ctx)
	if err != nil || len(keys) == 0 {
		return err
	}
	record, _, err := h.current(ctx, "")
	if err != nil {
		return err
	}
	var removed []string
	for row, err := range (Table[*stored.Object]{h.Empty(), record.Table}).Scan(ctx, "", "") {
		switch {
		case isLostPage(err):
			h.replaceDamaged(record, err)
		case err != nil:
			return err
		case !wanted(ObjectKey(&stored.Object{Id: []byte(row.Key)})):
			removed = append(removed, row.Key)
		}
	}
	// With a record of its own, this owner outranks one that a replaced owner writes late.
	l.mu.Lock()
	l.dirty = true
	l.mu.Unlock()
	err = h.saveLearned(ctx, removed)
	for _, key := range keys {
		if err == nil && key < learnedKey(h.claim.Epoch()) {
			err = h.store.Delete(ctx, key)
		}
	}
	return err
}

// LearnedFiles returns the keys of the files of pages that hold what was learned.
func (h *History) LearnedFiles(ctx context.Context) (map[string]bool, error) {
	h.learned.saving.Lock()
	defer h.learned.saving.Unlock()
	record, _, err := h.current(ctx, "")
	if err != nil {
		return nil, err
	}
	reach := NewReach()
	if err = reach.walk(ctx, h.Empty(), record.Table, nil); isLostPage(err) {
		h.replaceDamaged(record, err)
		return nil, nil
	}
	return reach.Files, err
}
