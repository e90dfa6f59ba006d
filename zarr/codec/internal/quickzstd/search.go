package quickzstd

import "encoding/binary"

// cellMatch is the shortest match that usually pays among cells of 4 or 8 bytes.
const cellMatch = 6

// search holds the finder's settings.
type search struct {
	strideLog uint64
	matchLen  int   // so many bytes are hashed, and must match
	lead      uint8 // a match yields to the next position's if that is longer by more than this
}

// narrow makes the search look at least at every second byte.
func (s *search) narrow() { s.strideLog, s.lead = min(s.strideLog, 1), 0 }

// chooseSearch suits the search to the size of the cells in src. That shows in how often each byte
// of a word stays the same in the next word: high bytes do so more than low ones.
func chooseSearch(src []byte) search {
	const (
		samples    = 255 // the most that the counters hold
		ones, low7 = 0x0101010101010101, 0x7f7f7f7f7f7f7f7f
	)
	var counters uint64   // one for each byte
	var binaryBits uint64 // the top bit of a byte is set if one was zero or not ASCII
	taken, loneZeros := 0, 0
	step := wordSize * (len(src)/wordSize/samples + 1 | 1)
	for at := 0; at+2*wordSize <= len(src); at += step {
		word := binary.LittleEndian.Uint64(src[at:])
		binaryBits |= word | (word - ones)
		differ := word ^ binary.LittleEndian.Uint64(src[at+wordSize:])
		if differ != 0 { // a run says nothing about the data around it
			counters += (differ&low7 + low7 | differ) >> 7 & ones
			taken++
			if low, high := uint32(word), uint32(word>>32); (low == 0) != (high == 0) {
				loneZeros++
			}
		}
	}
	unlike := func(distance int) bool {
		counter := func(i int) int { return int(uint8(counters >> (i % wordSize * 8))) }
		most := 0
		for i := range wordSize {
			most = max(most, counter(i)-counter(i+distance))
		}
		return most > 10+taken/7 // more than chance gives
	}
	switch {
	case binaryBits&^low7 == 0: // text, whose records may only happen to be of one length
	case unlike(4):
		return search{strideLog: 2, matchLen: cellMatch}
	case unlike(2) && loneZeros > taken/5: // matches that start with a zero cell are mostly short
		return search{strideLog: 1, matchLen: cellMatch}
	case unlike(2):
		return search{strideLog: 2, matchLen: cellMatch, lead: 3}
	case unlike(1):
		return search{strideLog: 1, matchLen: minMatch}
	}
	return search{strideLog: 0, matchLen: 5}
}
