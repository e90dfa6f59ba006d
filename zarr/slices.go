package zarr

import (
	"bytes"
	"slices"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// sliced is the stored slices of a unit.
type sliced struct {
	how        codec.Slicing
	head, tail []byte
	slices     [][]byte
	// Each slice begins with kept bytes of the old unit, from its start there.
	starts, kept []int
}

func (s *sliced) size() int {
	total := len(s.head) + len(s.tail)
	for _, slice := range s.slices {
		total += len(slice)
	}
	return total
}

// isUniform reports whether all slices of full size are alike.
func (s *sliced) isUniform() bool {
	return !slices.ContainsFunc(s.slices[:s.how.Size/s.how.Slice], func(slice []byte) bool { return !bytes.Equal(slice, s.slices[0]) })
}

// decode puts the chosen slices in their places among the unit's cells.
func (s *sliced) decode(slicer codec.Slicer, cells []byte, chosen func(i int) bool) error {
	for i, slice := range s.slices {
		if chosen(i) {
			if err := slicer.DecodeSlice(s.how.Of(cells, i), slice, s.how); err != nil {
				return undecodable(err)
			}
		}
	}
	return nil
}

// encode makes all slices. One that repeats the slice before it, as fill does, is not encoded again.
func (s *sliced) encode(slicer codec.Slicer, cells []byte) (err error) {
	for i := 0; i < len(s.slices) && err == nil; i++ {
		if i > 0 && bytes.Equal(s.how.Of(cells, i), s.how.Of(cells, i-1)) {
			s.slices[i] = s.slices[i-1]
		} else {
			s.slices[i], err = slicer.EncodeSlice(s.how.Of(cells, i), s.how)
		}
	}
	return err
}

// replace encodes some slices again.
func (s *sliced) replace(slicer codec.Slicer, cells []byte, which []int) error {
	for _, i := range which {
		slice, err := slicer.EncodeSlice(s.how.Of(cells, i), s.how)
		if err != nil {
			return err
		}
		if !bytes.Equal(slice, s.slices[i]) { // The blocks before the edit come out as they were.
			s.slices[i], s.kept[i] = slice, commonPrefix(slice, s.slices[i])
		}
	}
	return nil
}

// enclosed sets the head and the tail. It returns nil if the codec's format cannot hold the slices.
func (s *sliced) enclosed(slicer codec.Slicer) *sliced {
	var ok bool
	if s.head, s.tail, ok = slicer.Enclose(s.slices, s.how); !ok {
		return nil
	}
	return s
}

// join returns the stored unit: spans of old for the bytes that were kept, and of room for the rest.
func (s *sliced) join(old span, room *holding, only bool) (span, error) {
	size := s.size()
	for _, kept := range s.kept {
		size -= kept
	}
	data := pool.Get(size)[:0]
	data = append(data, s.head...)
	for i, slice := range s.slices {
		data = append(data, slice[s.kept[i]:]...)
	}
	fresh, err := room.keep(append(data, s.tail...), only)
	if err != nil {
		return span{}, err
	}
	var parts spans
	take := func(size int) {
		if size > 0 {
			parts, fresh = parts.add(fresh.slice(0, int64(size))), fresh.slice(int64(size), fresh.size-int64(size))
		}
	}
	take(len(s.head))
	for i, slice := range s.slices {
		if s.kept[i] > 0 {
			parts = parts.add(old.slice(int64(s.starts[i]), int64(s.kept[i])))
		}
		take(len(slice) - s.kept[i])
	}
	take(len(s.tail))
	return span{&joined{parts}, 0, parts.size()}, nil
}
