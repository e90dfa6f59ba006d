package quickzstd

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

// careful finds matches in repetitive data, one position at a time.
//
// On such data two sensible searches can differ tenfold in size, either way, since one early choice
// decides which offset all later rows repeat. So this one makes the choices of libzstd's level 3
// ("double fast"), with the same hashes and table sizes, and so comes to the same size on any input.
type careful struct {
	long, short hashTable
	recent      [2]int // the offsets of the last two matches
	rows        rows
	thorough    bool // it follows chains, and not the two tables
	chains      chains
	longRoom    [1 << 17]uint32
	shortRoom   [1 << 16]uint32
}

// hashTable holds the latest position for each hash of a word's first bytes. Position 0 means none.
type hashTable struct {
	latest            []uint32
	multiplier, shift uint64
}

func newHashTable(room []uint32, hashBits int, multiplier uint64) hashTable {
	clear(room[:1<<hashBits])
	return hashTable{room[:1<<hashBits], multiplier, uint64(64 - hashBits)}
}

func (t *hashTable) slot(word uint64) *uint32 { return &t.latest[word*t.multiplier>>(t.shift&63)] }

func (c *careful) reset(size int, thorough bool) {
	const fourBytes, fiveBytes, eightBytes = 2654435761 << 32, 889523592379 << 24, 0xcf1bbcdcb7a56463
	longBits, shortBits, short := 17, 16, uint64(fiveBytes)
	switch {
	case size <= 16<<10:
		longBits, shortBits, short = 15, 14, fourBytes
	case size <= 128<<10:
		longBits, shortBits = 16, 15
	case size <= 256<<10:
		longBits, short = 16, fourBytes
	}
	sizeBits := max(bits.Len(uint(size-1)), 6)
	c.thorough, c.rows = thorough, rows{}
	c.recent = [2]int{1, 4} // as a decoder starts
	if thorough {
		c.chains.heads, c.chains.noted = newHashTable(c.longRoom[:], min(17, sizeBits+1), fourBytes), 0
		return
	}
	c.long = newHashTable(c.longRoom[:], min(longBits, sizeBits+1), eightBytes)
	c.short = newHashTable(c.shortRoom[:], min(shortBits, sizeBits), short)
}

func load64(src []byte, at int) uint64 { return binary.LittleEndian.Uint64(src[at : at+8]) }
func load32(src []byte, at int) uint32 { return binary.LittleEndian.Uint32(src[at : at+4]) }

// parseBlock takes src[start:] apart and returns its literals.
func (c *careful) parseBlock(p *parse, src []byte, start int) []byte {
	p.reset(start)
	c.rows.start, c.rows.sequences = start, 0
	last := len(src) - wordSize
	for at := max(start, 1); at < last; at = p.done {
		if c.thorough && !c.nextLazily(p, src, at) || !c.thorough && !c.next(p, src, at) {
			break
		}
		// With no literal before it, the code for a repeated offset means the one before the last.
		for at = p.done; at <= last && load32(src, at) == load32(src, at-c.recent[1]); at = p.done {
			if word := load64(src, at); !c.thorough {
				*c.long.slot(word), *c.short.slot(word) = uint32(at), uint32(at)
			}
			c.recent[0], c.recent[1] = c.recent[1], c.recent[0]
			p.add(src, at, matchEnd(src, at+minMatch, c.recent[0]), repeatOffset)
		}
		if end := c.rows.find(p, src); end > 0 {
			c.add(p, src, at, end, c.rows.offset)
		}
	}
	return p.allLiterals(src)
}

// add appends the match src[at:end] with a new offset, once it has extended it backwards.
func (c *careful) add(p *parse, src []byte, at, end, offset int) {
	for at > p.done && at > offset && src[at-1] == src[at-1-offset] {
		at--
	}
	c.recent = [2]int{offset, c.recent[0]}
	p.add(src, at, end, offset+baseOffset)
}

// noteMatch enters a few positions of the last match, which was found at a position, in the tables.
func (c *careful) noteMatch(p *parse, src []byte, found int) {
	if end := p.done; end+wordSize <= len(src) {
		inside := load64(src, found+2)
		// All loads come first, since some processors hold a load back behind any store.
		first, second, third, fourth := c.long.slot(inside), c.short.slot(inside), c.long.slot(load64(src, end-2)), c.short.slot(load64(src, end-1))
		*first, *second, *third, *fourth = uint32(found+2), uint32(found+2), uint32(end-2), uint32(end-1)
	}
}

// next adds the first match from position at on. It reports whether there was any.
// It takes longer steps the longer it finds nothing.
func (c *careful) next(p *parse, src []byte, at int) bool {
	const patience = 256
	long, short, repeat := &c.long, &c.short, c.recent[0]
	last, oldest := len(src)-wordSize, max(len(src)-window, 0)
	for ahead, step, hurry := at+1, 1, at+patience; ahead <= last; at, ahead = ahead, ahead+step {
		word := load64(src, at)
		longSlot, shortSlot := long.slot(word), short.slot(word)
		longFrom, shortFrom := int(*longSlot), int(*shortSlot)
		*longSlot, *shortSlot = uint32(at), uint32(at)

		var begin, end, from int
		switch {
		case load32(src, at+1-repeat) == uint32(word>>8):
			p.add(src, at+1, matchEnd(src, at+1+minMatch, repeat), repeatOffset)
			c.noteMatch(p, src, at)
			return true
		case load64(src, longFrom) == word && longFrom > oldest:
			begin, end, from = at, matchEnd(src, at+wordSize, at-longFrom), longFrom
		case load32(src, shortFrom) == uint32(word) && shortFrom > oldest:
			begin, end, from = at, matchEnd(src, at+minMatch, at-shortFrom), shortFrom
			later := load64(src, ahead)
			if laterFrom := int(*long.slot(later)); laterFrom > oldest && load64(src, laterFrom) == later {
				if laterEnd := matchEnd(src, ahead+wordSize, ahead-laterFrom); laterEnd-ahead > end-at {
					begin, end, from = ahead, laterEnd, laterFrom
				}
			}
		default:
			if ahead >= hurry {
				step, hurry = step+1, hurry+patience
			}
			continue
		}
		if step < minMatch { // then the match covers that position
			*long.slot(load64(src, ahead)) = uint32(ahead)
		}
		c.add(p, src, begin, end, begin-from)
		c.noteMatch(p, src, at)
		return true
	}
	return false
}

// matchEnd returns the first position, from at on, whose byte differs from the one an offset before it.
func matchEnd(src []byte, at, offset int) int {
	const longMatch = 256
	for start := at; at+wordSize <= len(src); at += wordSize {
		if differ := load64(src, at) ^ load64(src, at-offset); differ != 0 {
			return at + bits.TrailingZeros64(differ)>>3
		}
		if at-start == longMatch/4 {
			for at+longMatch+wordSize <= len(src) && bytes.Equal(src[at:at+longMatch], src[at-offset:][:longMatch]) {
				at += longMatch
			}
			at -= wordSize
			start = at - longMatch // no other whole stretch is left
		}
	}
	for at < len(src) && src[at] == src[at-offset] {
		at++
	}
	return at
}
