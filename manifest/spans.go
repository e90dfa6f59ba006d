package manifest

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// laterObject is the source of a span that is no version's overwritten bytes. Frozen.
const laterObject = 0

// span is a range of a later object, or of the bytes that some version overwrote in a line.
type span struct {
	source       uint64
	offset, size int64
}

// spans spell an object, end to end.
type spans []span

func (s spans) add(next span) spans {
	if last := len(s) - 1; last >= 0 && s[last].source == next.source && s[last].offset+s[last].size == next.offset {
		s[last].size += next.size
	} else if next.size > 0 {
		s = append(s, next)
	}
	return s
}

// ends returns where in the object each span ends.
func (s spans) ends() []int64 {
	ends, at := make([]int64, len(s)), int64(0)
	for i, part := range s {
		at += part.size
		ends[i] = at
	}
	return ends
}

// appendRange appends to dst the spans of a range of the object, as far as it reaches.
func (s spans) appendRange(dst spans, ends []int64, offset, size int64) spans {
	for i, _ := slices.BinarySearch(ends, offset+1); i < len(s) && size > 0; i++ {
		left := ends[i] - offset
		n := min(left, size)
		dst = dst.add(span{s[i].source, s[i].offset + s[i].size - left, n})
		offset, size = offset+n, size-n
	}
	return dst
}

// through spells an object in terms of a still later one, given the spans of the one that it refers to now.
func (s spans) through(later spans) (composed spans) {
	ends := later.ends()
	for _, part := range s {
		if part.source == laterObject {
			composed = later.appendRange(composed, ends, part.offset, part.size)
		} else {
			composed = composed.add(part)
		}
	}
	return composed
}

func (s spans) message(rank, firstVersion uint64) *stored.Difference {
	d := &stored.Difference{Rank: rank, FirstVersion: firstVersion}
	for _, part := range s {
		d.Sources, d.Offsets, d.Sizes = append(d.Sources, part.source), append(d.Offsets, part.offset), append(d.Sizes, part.size)
	}
	return d
}

func spansOf(d *stored.Difference) (s spans, ok bool) {
	if d == nil || len(d.Offsets) != len(d.Sources) || len(d.Sizes) != len(d.Sources) {
		return nil, false
	}
	for i, source := range d.Sources {
		if d.Offsets[i] < 0 {
			return nil, false
		}
		s = s.add(span{source, d.Offsets[i], d.Sizes[i]})
	}
	return s, true
}

// way leads from an object of a line back to an earlier one.
type way struct {
	spans spans
	// versions are those whose differences it follows, and firstVersion is that of the earlier object.
	versions     []uint64
	firstVersion uint64
}

func (w way) needsHolder() bool {
	return slices.ContainsFunc(w.spans, func(s span) bool { return s.source == laterObject })
}

// walk finds the way from an object to the one of a lower rank.
func (l line) walk(ctx context.Context, from *stored.Object, to uint64) (way, error) {
	w := way{spans: spans{{laterObject, 0, from.Size}}, firstVersion: from.FirstVersion}
	for rank := from.Rank; rank > to; {
		differences, err := rowOf[*stored.Differences](ctx, l, w.firstVersion, differencesPrefix)
		if err != nil {
			return way{}, err
		}
		next := differences.Step
		if jump := differences.Jump; jump != nil && jump.Rank >= to {
			next = jump
		}
		earlier, ok := spansOf(next)
		if !ok || next.Rank >= rank {
			return way{}, l.history.damaged(manifestKey(w.firstVersion), "has a malformed difference")
		}
		w = way{earlier.through(w.spans), append(w.versions, w.firstVersion), next.FirstVersion}
		rank = next.Rank
	}
	return w, nil
}

func (l line) overwritten(ctx context.Context, version uint64) (*stored.Overwritten, error) {
	return rowOf[*stored.Overwritten](ctx, l, version, overwrittenPrefix)
}

// rowOf returns one of the rows that a version added to a line.
func rowOf[V proto.Message](ctx context.Context, l line, version uint64, prefix string) (row V, _ error) {
	root, err := l.history.differencesOf(ctx, version)
	if err != nil {
		return row, err
	}
	if row, err = (Table[V]{l.Snapshot, root}).Get(ctx, prefix+l.id); err == nil && !row.ProtoReflect().IsValid() {
		err = l.history.damaged(manifestKey(version), fmt.Sprintf("lacks the differences of line %x", l.id))
	}
	return row, err
}

// differencesOf returns the root of a version's differences. They can outlive the version.
func (h *History) differencesOf(ctx context.Context, version uint64) (*stored.PageRef, error) {
	if root, ok := h.differences.Get(version); ok {
		return root, nil
	}
	record, err := h.Record(ctx, version)
	if err != nil {
		return nil, err
	}
	h.differences.Add(version, record.Differences)
	return record.Differences, nil
}

// stride is the size of the offsets in Blosc's header, which an append moves all alike. Frozen.
const stride = 4

func packOverwritten(data []byte) (_ *stored.Overwritten, err error) {
	const mostStrided = 256 << 10 // Beside more bytes, a header is not worth a second try.
	packed := &stored.Overwritten{Size: int64(len(data))}
	if packed.Data, err = codec.Zstd().Encode(nil, data); err != nil || len(data) > mostStrided {
		return packed, err
	}
	strided := slices.Clone(data)
	for i, carry := stride, 0; i < len(data); i++ {
		carry = int(data[i]) - int(data[i-stride]) + carry>>8
		strided[i] = byte(carry)
	}
	if strided, err = codec.Zstd().Encode(nil, strided); len(strided) < len(packed.Data) {
		packed.Data, packed.Strided = strided, true
	}
	return packed, err
}

func unpackOverwritten(packed *stored.Overwritten) ([]byte, error) {
	data, err := codec.Zstd().Decode(nil, packed.Data, int(packed.Size))
	if err != nil {
		return nil, fault.Damaged.Errorf("the overwritten bytes of a chunk: %w", err)
	}
	for i, carry := stride, 0; i < len(data) && packed.Strided; i++ {
		carry = int(data[i]) + int(data[i-stride]) + carry>>8
		data[i] = byte(carry)
	}
	return data, nil
}
