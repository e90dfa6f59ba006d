package quickzstd

import "math/bits"

const chainLen = 1 << 18

// chains finds the longest match among the latest positions with the same hash.
type chains struct {
	heads    hashTable
	noted    int              // positions before this one are in the chains
	previous [chainLen]uint32 // by position
}

// candidate is a match whose offset is in its stored form.
type candidate struct{ at, length, stored int }

// worth weighs a match's length against the bits of its offset.
func (m candidate) worth(perByte int) int { return perByte*m.length - bits.Len(uint(m.stored)) }

// longest returns a match of length 0 if there is none.
func (c *chains) longest(src []byte, at int) (best candidate) {
	const tries, longMatch, notedFirst, notedLast = 32, 384, 96, 32
	for skipAt := c.noted + notedFirst; c.noted <= at; c.noted++ {
		if c.noted == skipAt && at-skipAt+notedFirst > longMatch { // the middle of a long match would crowd out the rest
			c.noted = at - notedLast
		}
		head := c.heads.slot(load64(src, c.noted))
		c.previous[c.noted%chainLen], *head = *head, uint32(c.noted)
	}
	from, oldest, end := int(c.previous[at%chainLen]), max(len(src)-window, 0), at+minMatch-1
	for try := 0; try < tries && from > oldest && from < at && end < len(src); try++ {
		if load32(src, end-3) == load32(src, end-3-(at-from)) {
			if reached := matchEnd(src, at, at-from); reached > end {
				best, end = candidate{at, reached - at, at - from + baseOffset}, reached
			}
		}
		if at-from >= chainLen {
			break
		}
		from = int(c.previous[from%chainLen])
	}
	return best
}

// nextLazily adds the first match from position at on, unless one of the next two positions has a
// better one, as libzstd's middle levels do. It reports whether there was any.
func (c *careful) nextLazily(p *parse, src []byte, at int) bool {
	last := len(src) - wordSize
	repeatAt := func(at int) candidate {
		if load32(src, at) != load32(src, at-c.recent[0]) {
			return candidate{}
		}
		return candidate{at, matchEnd(src, at, c.recent[0]) - at, repeatOffset}
	}
	var best candidate
	for ; ; at += 1 + (at-p.done)>>8 {
		if at >= last {
			return false
		}
		best = repeatAt(at + 1)
		if found := c.chains.longest(src, at); found.length > best.length {
			best = found
		}
		if best.length > 0 {
			break
		}
	}
	// Each byte of waiting costs a literal, so a later match must lead by more.
	for waited := 0; waited < 2 && at < last; waited++ {
		at++
		if repeat := repeatAt(at); repeat.length > 0 && repeat.worth(3+waited) > best.worth(3+waited)+1 {
			best = repeat
		}
		if found := c.chains.longest(src, at); found.length > 0 && found.worth(4) > best.worth(4)+4+3*waited {
			best, waited = found, -1
		}
	}
	if best.stored == repeatOffset {
		p.add(src, best.at, best.at+best.length, repeatOffset)
	} else {
		c.add(p, src, best.at, best.at+best.length, best.stored-baseOffset)
	}
	return true
}
