package quickzstd

import "bytes"

// rows rescues the careful search where it spells out, cell by cell, a row that equals an earlier
// one. That happens in labels and masks, where a near offset always matches a little.
type rows struct {
	offset   int // of the last row that was found
	searched int // bytes, so far
	// The stretch in hand began at this position, after so many sequences of the block.
	start, sequences int
}

// find returns the end of a match from the end of a parse that is worth many of its latest sequences,
// or 0. The match is at r.offset.
func (r *rows) find(p *parse, src []byte) (end int) {
	const (
		stretch     = 16 // sequences
		minLen      = 256
		reach       = 8 << 10
		searchShare = 32 // of all bytes, only one in so many is searched through
	)
	if p.count < r.sequences+stretch {
		return 0
	}
	at, length := p.done, max(minLen, p.done-r.start)
	r.start, r.sequences = at, p.count
	if at+length > len(src) {
		return 0
	}
	if row := src[at : at+length]; r.offset == 0 || !bytes.Equal(row, src[at-r.offset:][:length]) {
		if r.searched > at/searchShare {
			return 0
		}
		first := max(at-reach, 0)
		found := lastIndex(src[first:at+length-1], row)
		if r.searched += at + length - first - max(found, 0); found < 0 {
			return 0
		}
		r.offset = at - first - found
	}
	r.start = matchEnd(src, at+length, r.offset)
	return r.start
}

// lastIndex is [bytes.LastIndex] for a row of runs. It looks for the word in which the row's first run ends, which is rare.
func lastIndex(src, row []byte) int {
	edge := min(matchEnd(row, wordSize, wordSize), len(row)-1) + 1 - wordSize
	word := load64(row, edge)
	for at := len(src) - len(row); at >= 0; at-- {
		if load64(src, at+edge) == word && bytes.Equal(src[at:][:len(row)], row) {
			return at
		}
	}
	return -1
}
