package manifest

import (
	"encoding/binary"
	"iter"
	"slices"
)

// IDSet is a set of objects' ids, in about a bit each. The zero value is empty. It is not safe for concurrent use.
type IDSet struct {
	// numbers has a bit for each number in a batch.
	numbers map[[batchSize]byte][]uint64
	// odd has the ids that [History.NewObjectID] did not make.
	odd map[string]bool
}

// Add reports whether an id is new.
func (s *IDSet) Add(id []byte) bool {
	if s.numbers == nil {
		s.numbers, s.odd = map[[batchSize]byte][]uint64{}, map[string]bool{}
	}
	if len(id) != batchSize+2 {
		known := s.odd[string(id)]
		s.odd[string(id)] = true
		return !known
	}
	batch, number := [batchSize]byte(id), int(binary.BigEndian.Uint16(id[batchSize:]))
	words := s.numbers[batch]
	if missing := number/64 + 1 - len(words); missing > 0 {
		words = append(words, make([]uint64, missing)...)
		s.numbers[batch] = words
	}
	known := words[number/64]>>(number%64)&1 != 0
	words[number/64] |= 1 << (number % 64)
	return !known
}

// All yields the ids, in no order.
func (s *IDSet) All() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for batch, words := range s.numbers {
			for number := range 64 * len(words) {
				if words[number/64]>>(number%64)&1 != 0 && !yield(binary.BigEndian.AppendUint16(slices.Clone(batch[:]), uint16(number))) {
					return
				}
			}
		}
		for id := range s.odd {
			if !yield([]byte(id)) {
				return
			}
		}
	}
}
