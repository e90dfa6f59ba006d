// Package blosclz reads and writes the streams of Blosc's own LZ77 compressor.
//
// A stream is a series of items. The first and the last are literal runs.
//
//	000nnnnn               n+1 literal bytes follow
//	lllddddd [l...] d [dd] copy l+2 bytes from d+1 bytes back
//
// If l is 7, the next bytes add to it, up to the first that is not 255. If all 13 bits of d are
// set, two more bytes, big-endian, add to it.
package blosclz

import (
	"encoding/binary"
	"errors"
)

const (
	maxRun     = 32
	longLength = 7
	farEscape  = 1<<13 - 1
	maxBack    = farEscape + 1<<16
	hashBits   = 13
	minMatch   = 6
)

var errMalformed = errors.New("malformed BloscLZ stream")

// Decode fills dst from src, and returns the number of bytes written.
func Decode(dst, src []byte) (int, error) {
	out := 0
	for in := 0; in < len(src); {
		control := int(src[in])
		if in == 0 {
			control %= maxRun // the top bits give the version
		}
		in++
		if control < maxRun {
			run := control + 1
			if run > len(src)-in || run > len(dst)-out {
				return 0, errMalformed
			}
			out += copy(dst[out:], src[in:in+run])
			in += run
			continue
		}
		length := control >> 5
		for more := length == longLength; more && in < len(src); in++ {
			length += int(src[in])
			more = src[in] == 255
		}
		if in >= len(src) {
			return 0, errMalformed
		}
		back := control%maxRun<<8 | int(src[in])
		in++
		if back == farEscape {
			if len(src)-in < 2 {
				return 0, errMalformed
			}
			back += int(binary.BigEndian.Uint16(src[in:]))
			in += 2
		}
		from, end := out-back-1, out+length+2
		if from < 0 || end > len(dst) {
			return 0, errMalformed
		}
		for out < end {
			out += copy(dst[out:end], dst[from:out])
		}
	}
	return out, nil
}

// Append appends the stream for src, which is under 2 GiB, to dst.
func Append(dst, src []byte) []byte {
	var seen [1 << hashBits]int32
	pending := 0
	for at := 1; at+8 < len(src); {
		word := binary.LittleEndian.Uint64(src[at:]) << (64 - 8*minMatch)
		slot := &seen[word*0x9e3779b97f4a7c15>>(64-hashBits)]
		from := int(*slot)
		*slot = int32(at)
		if at-from > maxBack || binary.LittleEndian.Uint64(src[from:])<<(64-8*minMatch) != word {
			at += 1 + (at-pending)>>6 // hurry through data without matches
			continue
		}
		length := minMatch
		for at+length < len(src)-1 && src[from+length] == src[at+length] {
			length++
		}
		dst = appendMatch(appendLiterals(dst, src[pending:at]), length-2, at-from-1)
		at += length
		pending = at
	}
	return appendLiterals(dst, src[pending:])
}

func appendLiterals(dst, literals []byte) []byte {
	for len(literals) > 0 {
		run := min(len(literals), maxRun)
		dst = append(append(dst, byte(run-1)), literals[:run]...)
		literals = literals[run:]
	}
	return dst
}

func appendMatch(dst []byte, length, back int) []byte {
	near := min(back, farEscape)
	dst = append(dst, byte(min(length, longLength)<<5|near>>8))
	for rest := length - longLength; rest >= 0; rest -= 255 {
		dst = append(dst, byte(min(rest, 255)))
	}
	dst = append(dst, byte(near))
	if near == farEscape {
		dst = binary.BigEndian.AppendUint16(dst, uint16(back-farEscape))
	}
	return dst
}
