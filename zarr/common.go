package zarr

import (
	"bytes"
	"cmp"
	"slices"
)

const (
	// Past these limits, an old chunk is not worth spelling in terms of the new one.
	mostOverwritten  = 32 << 20
	mostCommonRanges = 4096
	// smallChunk takes a block of the disk however little of it differs.
	smallChunk = 4 << 10
	// compared is how many bytes are compared at a time. Noting a shorter range would save nothing.
	compared = 16
	// leastCommon is the shortest range that counts in the midst of differences, where equal bytes come by chance.
	leastCommon = 16 * compared
)

// CommonRange is bytes that an old chunk and a new one both have.
type CommonRange struct{ Old, New, Size int64 }

// Difference spells an old chunk in terms of a new one.
type Difference struct {
	// Common is in the order of the old chunk.
	Common []CommonRange
	// Overwritten is the rest of the old chunk's bytes, end to end.
	Overwritten []byte
}

// joined reads spans as if they were one.
type joined struct{ spans }

func (j *joined) ReadAt(p []byte, offset int64) (done int, _ error) {
	for _, part := range j.spans {
		if n := int(min(part.size-offset, int64(len(p)-done))); n > 0 {
			if err := part.readAt(p[done:done+n], offset); err != nil {
				return done, err
			}
			done += n
		}
		if offset = max(offset-part.size, 0); done == len(p) {
			break
		}
	}
	return done, nil
}

// unjoined returns the spans with the parts of each joined unit in its place.
func (s spans) unjoined() (flat spans) {
	for _, part := range s {
		if j, ok := part.from.(*joined); ok {
			flat = flat.add(j.spans...)
		} else {
			flat = flat.add(part)
		}
	}
	return flat
}

// bytesAt returns a range of the spans, without a copy where they are one piece of memory.
func (s spans) bytesAt(offset, size int64) ([]byte, error) {
	if held, ok := s[0].from.(*memory); ok && len(s) == 1 {
		return held.data[s[0].offset+offset:][:size], nil
	}
	data := make([]byte, size)
	return data, span{&joined{s}, offset, size}.readAt(data, 0)
}

// copied returns the ranges of the stored chunk that the new one copies, in order and without overlaps.
func (a *Amended) copied() (ranges []CommonRange) {
	var all []CommonRange
	var at int64
	for _, part := range a.spans {
		if part.from == a.source.from {
			all = append(all, CommonRange{part.offset - a.source.offset, at, part.size})
		}
		at += part.size
	}
	slices.SortFunc(all, func(x, y CommonRange) int { return cmp.Compare(x.Old, y.Old) })
	var end int64
	for _, r := range all {
		if r.Old >= end {
			ranges, end = append(ranges, r), r.Old+r.Size
		}
	}
	return ranges
}

// Difference returns the stored chunk in terms of the new one, or nil if that would not save much.
func (a *Amended) Difference() (*Difference, error) {
	if a.source.from == nil || a.Empty() {
		return nil, nil
	}
	worthwhile := min(max(a.source.size/2, smallChunk), mostOverwritten)
	copied, rest := a.copied(), a.source.size
	for _, r := range copied {
		rest -= r.Size
	}
	if len(a.form.shards) > 0 && rest > worthwhile { // It would be read again, and most likely in vain.
		return nil, nil
	}
	d := &Difference{}
	var differing [][]byte
	var oldAt, newAt, overwritten int64
	for _, next := range append(copied, CommonRange{a.source.size, a.Size(), 0}) {
		// What was encoded again between two copied ranges may still be partly the same.
		earlier, err := spans{a.source}.bytesAt(oldAt, next.Old-oldAt)
		var later []byte
		if size := next.New - newAt; err == nil && size > 0 && size <= 2*int64(len(earlier))+mostOverwritten {
			later, err = a.spans.bytesAt(newAt, size)
		}
		if err != nil {
			return nil, err
		}
		var done int64
		for _, r := range append(commonRanges(earlier, later), CommonRange{int64(len(earlier)), next.New - newAt, next.Size}) {
			differing, overwritten, done = append(differing, earlier[done:r.Old]), overwritten+r.Old-done, r.Old+r.Size
			d.add(CommonRange{oldAt + r.Old, newAt + r.New, r.Size})
		}
		oldAt, newAt = next.Old+next.Size, next.New+next.Size
	}
	if overwritten > worthwhile || len(d.Common) > mostCommonRanges {
		return nil, nil
	}
	d.Overwritten = slices.Concat(differing...)
	return d, nil
}

func (d *Difference) add(r CommonRange) {
	if last := len(d.Common) - 1; last >= 0 && d.Common[last].Old+d.Common[last].Size == r.Old && d.Common[last].New+d.Common[last].Size == r.New {
		d.Common[last].Size += r.Size
	} else if r.Size > 0 {
		d.Common = append(d.Common, r)
	}
}

// commonRanges finds where two byte strings are the same at the same distance from their starts or their ends.
func commonRanges(a, b []byte) (ranges []CommonRange) {
	shortest, suffix := min(len(a), len(b)), 0
	for suffix+compared <= shortest && bytes.Equal(a[len(a)-suffix-compared:][:compared], b[len(b)-suffix-compared:][:compared]) {
		suffix += compared
	}
	for at, limit := 0, shortest-suffix; at+compared <= limit; {
		start := at
		at += commonPrefix(a[at:limit], b[at:limit])
		if at-start >= leastCommon || start == 0 && at > 0 {
			ranges = append(ranges, CommonRange{int64(start), int64(start), int64(at - start)})
		}
		at += leastCommon / 4
	}
	if suffix > 0 {
		ranges = append(ranges, CommonRange{int64(len(a) - suffix), int64(len(b) - suffix), int64(suffix)})
	}
	return ranges
}

// commonPrefix returns about how many bytes at the start of a and b are the same, and never more.
func commonPrefix(a, b []byte) (size int) {
	for _, step := range []int{leastCommon, compared} {
		for size+step <= min(len(a), len(b)) && bytes.Equal(a[size:size+step], b[size:size+step]) {
			size += step
		}
	}
	return size
}
