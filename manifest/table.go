package manifest

import (
	"bytes"
	"context"
	"iter"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// Table is an immutable sorted map.
type Table[V proto.Message] struct {
	snapshot *Snapshot
	root     *stored.PageRef
}

// Row is a key with its value.
type Row[V proto.Message] struct {
	Key   string
	Value V
}

// Change is a key whose value differs between two tables. An absent value is nil.
type Change[V proto.Message] struct {
	Key      string
	Old, New V
}

func decode[V proto.Message](it item) (V, error) {
	var none V
	value := none.ProtoReflect().New().Interface()
	if err := proto.Unmarshal(it.value, value); err != nil {
		return none, fault.Damaged.Errorf("the table entry of %q: %w", it.key, err)
	}
	return value.(V), nil
}

// Get returns a key's value, or nil.
func (t Table[V]) Get(ctx context.Context, key string) (none V, _ error) {
	wanted := []byte(key)
	for ref := t.root; ref != nil; {
		page, err := t.snapshot.page(ctx, ref)
		if err != nil {
			return none, err
		}
		slot := slotOf(page, wanted)
		if slot == len(page.Keys) {
			break
		}
		it := itemAt(page, slot)
		if it.child == nil && bytes.Equal(it.key, wanted) {
			return decode[V](it)
		}
		ref = it.child
	}
	return none, nil
}

// Scan yields, in order, the rows whose keys start with prefix and are not less than from.
func (t Table[V]) Scan(ctx context.Context, prefix, from string) iter.Seq2[Row[V], error] {
	return func(yield func(Row[V], error) bool) {
		start := []byte(max(prefix, from))
		for c := t.cursor(); !c.done(); {
			it := c.peek()
			if it.child != nil {
				if err := c.descend(ctx, start); err != nil {
					yield(Row[V]{}, err)
					return
				}
				continue
			}
			key := string(it.key)
			if !strings.HasPrefix(key, prefix) {
				return
			}
			value, err := decode[V](it)
			if !yield(Row[V]{key, value}, err) || err != nil {
				return
			}
			c.skip()
		}
	}
}

// Diff yields, in order, what differs in another table. It does not read the pages that they share.
func (t Table[V]) Diff(ctx context.Context, to Table[V]) iter.Seq2[Change[V], error] {
	return func(yield func(Change[V], error) bool) {
		for a, b := t.cursor(), to.cursor(); !a.done() || !b.done(); {
			change, found, err := nextChange[V](ctx, a, b)
			if (found || err != nil) && (!yield(change, err) || err != nil) {
				return
			}
		}
	}
}

// nextChange moves one or both cursors by a step.
func nextChange[V proto.Message](ctx context.Context, a, b *cursor) (change Change[V], found bool, err error) {
	var before, after item
	inA, inB := !a.done(), !b.done()
	if inA && inB {
		order := bytes.Compare(a.peek().key, b.peek().key)
		inA, inB = order <= 0, order >= 0
	}
	if inA {
		before = a.peek()
	}
	if inB {
		after = b.peek()
	}
	switch {
	case inA && inB && idOf(before.child) == idOf(after.child) && bytes.Equal(before.value, after.value):
		a.skip()
		b.skip()
		return change, false, nil
	case before.child != nil || after.child != nil:
		if before.child != nil {
			err = a.descend(ctx, nil)
		}
		if after.child != nil && err == nil {
			err = b.descend(ctx, nil)
		}
		return change, false, err
	}
	if inA {
		a.skip()
		change.Key = string(before.key)
		change.Old, err = decode[V](before)
	}
	if inB && err == nil {
		b.skip()
		change.Key = string(after.key)
		change.New, err = decode[V](after)
	}
	return change, true, err
}

// cursor walks a tree in order, opening a page only when told to.
type cursor struct {
	snapshot *Snapshot
	stack    []position
}

type position struct {
	page *stored.Page
	slot int
}

func (t Table[V]) cursor() *cursor {
	c := &cursor{snapshot: t.snapshot}
	if t.root != nil {
		c.stack = []position{{page: &stored.Page{Keys: [][]byte{nil}, Children: []*stored.PageRef{t.root}}}}
	}
	return c
}

func (c *cursor) done() bool { return len(c.stack) == 0 }

func (c *cursor) peek() item {
	top := c.stack[len(c.stack)-1]
	return itemAt(top.page, top.slot)
}

func (c *cursor) skip() {
	top := &c.stack[len(c.stack)-1]
	if top.slot++; top.slot == len(top.page.Keys) {
		c.stack = c.stack[:len(c.stack)-1]
	}
}

// descend replaces the child at the cursor with its items, from a key on.
func (c *cursor) descend(ctx context.Context, from []byte) error {
	page, err := c.snapshot.page(ctx, c.peek().child)
	if err != nil {
		return err
	}
	c.skip()
	if slot := slotOf(page, from); slot < len(page.Keys) {
		c.stack = append(c.stack, position{page, slot})
	}
	return nil
}
