package codec

import (
	"encoding/binary"
	"math/bits"
	"sync"

	chainflate "github.com/andybalholm/brotli/flate"
	"github.com/andybalholm/brotli/matchfinder"
)

// klauspost's encoder is several times as fast as zlib, but takes no match of 3 bytes, and tries few candidates. On
// coordinates, labels and photographs that can cost half as much again. A search like zlib's takes over there.

const (
	deflateWindow = 32 << 10
	shortestMatch = 3
	longestMatch  = 258
)

// chainsPay reports whether the search would shorten encoded, which holds src, by much. It tries a sample.
func (c deflate) chainsPay(encoded, src []byte) (bool, error) {
	const enoughOutput, leastShare = 2 << 10, 100
	size := max(len(src)/leastShare, int(enoughOutput*int64(len(src))/int64(len(encoded))))
	if 2*size > len(src) {
		return true, nil
	}
	start := (len(src) - size) * 2 / 3
	sample := src[max(start-deflateWindow, 0) : start+size]
	history, library := len(sample)-size, deflate{c.format, libraryLevels[c.level]}
	scratch := getScratch(len(sample))
	defer scratch.release()
	without, err := library.encodeByLibrary(scratch.bytes, sample[:history])
	if err != nil {
		return false, err
	}
	with, err := library.encodeByLibrary(scratch.bytes, sample)
	chained := float64(len(appendChained(scratch.bytes[:0], sample, history, c.level)))
	// The library may do well on the sample, and yet not on the whole.
	return chained < 0.9*float64(len(with)-len(without)) || chained/float64(size) < 0.8*float64(len(encoded))/float64(len(src)), err
}

// withChains replaces the stream in encoded, which holds src, if the search makes it shorter.
func (c deflate) withChains(encoded, src []byte) ([]byte, error) {
	return keepShorter(encoded, src, func(dst, src []byte) ([]byte, error) {
		dst = appendChained(append(dst, encoded[:c.format.headerSize]...), src, 0, c.level)
		if dst = append(dst, encoded[len(encoded)-c.format.trailerSize:]...); len(dst) >= len(encoded) {
			return dst, nil
		}
		// That encoder is little used, and the result may become the only copy. Decoding checks its checksum.
		decoded := getScratch(len(src))
		defer decoded.release()
		if _, err := c.Decode(decoded.bytes, dst, len(src)); err != nil {
			return encoded, nil //nolint:nilerr // the first stream is right
		}
		return dst, nil
	})
}

// chainEfforts has, by level, how many candidates may fail, and the lengths of match that end the search at a
// position and at the next.
var chainEfforts = [...]struct{ tries, enough, settled int }{
	{4, 8, 4}, {4, 8, 4}, {8, 16, 4}, {16, 32, 4}, {16, 16, 4}, {32, 32, 16}, {128, 128, 16}, {256, 128, 32}, {1024, 258, 128}, {4096, 258, 258},
}

// chains links each position in the window to the last one that starts with the same 3 bytes, by their hash.
type chains struct {
	// Positions are stored plus one.
	latest   [1 << 15]uint32
	previous [deflateWindow]uint32
	noted    int
	matches  []matchfinder.Match
	encoder  matchfinder.Encoder
}

var idleChains = sync.Pool{New: func() any { return &chains{encoder: chainflate.NewEncoder()} }}

// appendChained appends the blocks for src[start:].
func appendChained(dst, src []byte, start, level int) []byte {
	const matchesInBlock, largestBlock, literalsInBlock = 8 << 10, 4 << 20, 32 << 10
	c, effort := idleChains.Get().(*chains), chainEfforts[level]
	defer idleChains.Put(c)
	clear(c.latest[:])
	c.encoder.Reset()
	c.noted, c.matches = 0, c.matches[:0]
	for at, done, literals := start, start, 0; at < len(src); {
		length, distance := c.longest(src, at, shortestMatch-1, effort.tries, effort.enough)
		for distance > 0 && length < effort.settled { // A longer match may start at the next byte.
			longer, farther := c.longest(src, at+1, length, effort.tries, effort.enough)
			if farther == 0 {
				break
			}
			at, length, distance = at+1, longer, farther
		}
		if distance == 0 {
			at, literals = at+1, literals+1
		} else {
			c.matches = append(c.matches, matchfinder.Match{Unmatched: at - done, Length: length, Distance: distance})
			at, done = at+length, at+length
		}
		if at == len(src) || len(c.matches) == matchesInBlock || literals == literalsInBlock || at-start >= largestBlock {
			dst = c.encoder.Encode(dst, src[start:at], append(c.matches, matchfinder.Match{Unmatched: at - done}), at == len(src))
			start, done, literals, c.matches = at, at, 0, c.matches[:0]
		}
	}
	return dst
}

// longest returns the longest match at a position that exceeds a length, or a distance of 0.
func (c *chains) longest(src []byte, at, length, tries, enough int) (_, distance int) {
	const nearby = 4 << 10 // a farther offset costs more than 3 literals
	here := src[at:min(at+longestMatch, len(src))]
	if len(here) <= max(length, shortestMatch) {
		return 0, 0
	}
	for noted := c.noted; noted <= at; noted++ {
		slot := &c.latest[binary.LittleEndian.Uint32(src[noted:])<<8*0x9e3779b1>>17]
		c.previous[uint(noted)%deflateWindow], *slot = *slot, uint32(noted+1)
	}
	c.noted = at + 1
	for from := at; tries > 0 && length < len(here); {
		if from = int(c.previous[uint(from)%deflateWindow]) - 1; from < 0 || at-from >= deflateWindow {
			break
		}
		if src[from+length] == here[length] {
			if shared := sharedPrefix(here, src[from:]); shared > length && (shared > shortestMatch || at-from <= nearby) {
				// In an earlier run each cell matches further than the last, so it is followed to its start.
				length, distance = shared, at-from
				continue
			}
		}
		if tries--; distance > 0 && length >= enough {
			break
		}
	}
	return length, distance
}

// sharedPrefix is given the shorter one first.
func sharedPrefix(a, b []byte) (n int) {
	for ; n+8 <= len(a); n += 8 {
		if differ := binary.LittleEndian.Uint64(a[n:]) ^ binary.LittleEndian.Uint64(b[n:]); differ != 0 {
			return n + bits.TrailingZeros64(differ)/8
		}
	}
	for n < len(a) && a[n] == b[n] {
		n++
	}
	return n
}
