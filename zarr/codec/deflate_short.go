package codec

import (
	"encoding/binary"

	shortflate "github.com/andybalholm/brotli/flate"
	"github.com/andybalholm/brotli/matchfinder"
)

// hasShortMatches reports whether src seems to be cells of 4 bytes that differ from their neighbours in
// one, as sorted integers and coordinates do. Those need matches of 3 bytes, which zlib finds and
// klauspost's encoder does not.
func hasShortMatches(src []byte) bool {
	const samples, cell = 256, 4
	short, other := 0, 0
	for at := cell; at+cell <= len(src); at += cell * (len(src)/cell/samples | 1) {
		differing := 0
		for i := at; i < at+cell; i++ {
			if src[i] != src[i-cell] {
				differing++
			}
		}
		if differing == 1 {
			short++
		} else {
			other++
		}
	}
	return short > other
}

// withShortMatches replaces the stream in encoded, which holds src, if matches of 3 bytes make it shorter.
func (c deflate) withShortMatches(encoded, src []byte) ([]byte, error) {
	const blockSize = 64 << 10
	return keepShorter(encoded, src, func(dst, src []byte) ([]byte, error) {
		finder, encoder := new(shortFinder), shortflate.NewEncoder()
		dst = append(dst, encoded[:c.format.headerSize]...)
		for start := 0; start < len(src); start += blockSize {
			end := min(start+blockSize, len(src))
			dst = encoder.Encode(dst, src[start:end], finder.find(src[:end], start), end == len(src))
		}
		dst = append(dst, encoded[len(encoded)-c.format.trailerSize:]...)
		// That encoder is little used, and the result may become the only copy. Decoding checks its checksum.
		if len(dst) < len(encoded) {
			if _, err := c.Decode(nil, dst, len(src)); err != nil {
				return encoded, nil //nolint:nilerr // the first stream is right
			}
		}
		return dst, nil
	})
}

// shortFinder has the latest position for each hash of 3 bytes, and of 8.
type shortFinder struct {
	latest  [2][1 << 14]uint32
	matches []matchfinder.Match
}

// find divides src[start:] into matches, taking the longer of two candidates.
func (f *shortFinder) find(src []byte, start int) []matchfinder.Match {
	const minLength, window, nearby = 3, 32 << 10, 4 << 10
	f.matches = f.matches[:0]
	done := start
	for at := start; at+8 <= len(src); at++ {
		word, best := binary.LittleEndian.Uint64(src[at:]), matchfinder.Match{Unmatched: at - done}
		for i, hashed := range [...]uint64{word << 40, word} {
			slot := &f.latest[i][hashed*0x9e3779b97f4a7c15>>50]
			distance, length := at-int(*slot), 0
			*slot = uint32(at)
			for at >= done && distance > 0 && distance <= window && at+length < len(src) && src[at+length] == src[at+length-distance] {
				length++
			}
			if length > best.Length && (length > minLength || distance <= nearby) { // a far offset costs more than 3 literals
				best.Length, best.Distance = length, distance
			}
		}
		if best.Length >= minLength {
			f.matches, done = append(f.matches, best), at+best.Length
		}
	}
	return append(f.matches, matchfinder.Match{Unmatched: len(src) - done})
}
