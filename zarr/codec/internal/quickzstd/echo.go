package quickzstd

import (
	"math"
	"math/bits"
)

const maxEchoBits = 16

// echoes tells whether data repeats itself from afar, as equal or slowly changing planes do. The quick
// search would miss that, since nearer chance matches crowd the far ones out of its table.
//
// It notes an anchor at every step-th position, so a repeat shows within any step positions in a row.
type echoes struct {
	anchors [1 << maxEchoBits]anchor // by hash
}

type anchor struct{ at, check uint32 }

// anchorHash hashes two words, of which the second counts only as far as a mask says.
func anchorHash(src []byte, at int, mask uint64) uint64 {
	return (bits.RotateLeft64(load64(src, at)*hashMultiplier, 32) + load64(src, at+wordSize)&mask) * hashMultiplier
}

// abound reports whether more than a tenth of what is new in src, from cell to cell, stood there before.
func (e *echoes) abound(src []byte, s search) bool {
	const anchorLen, compared = 2 * wordSize, 128
	// Noting and probing cost about the same, and together a few hundredths of the quick search.
	step := 1 << (bits.Len(uint(len(src)))/3 + 1)
	spacing := len(src) / (step / 4)
	hashBits := min(bits.Len(uint(len(src)/step))+1, maxEchoBits)
	anchors, shift := e.anchors[:1<<hashBits], uint(64-hashBits)&63
	clear(anchors)

	// One word of large cells recurs by chance, but two words of small ones seldom all stay unchanged.
	var mask uint64
	if s.strideLog > 0 {
		mask = math.MaxUint64
	}
	var noted, offset, novel, echoed int
	for probe := spacing / 2; probe+step+anchorLen+compared <= len(src); probe += spacing {
		for ; noted < probe; noted += step {
			hash := anchorHash(src, noted, mask)
			anchors[hash>>shift] = anchor{uint32(noted), uint32(hash >> 16)}
		}
		// The offset that held at the last probe may hold here too, even if no anchor is intact.
		sample := src[:probe+step+anchorLen+compared]
		all, most := countEchoed(sample, compared, offset)
		for at, tries := probe, 0; at < probe+step && tries < 4; at++ {
			hash := anchorHash(src, at, mask)
			if a := anchors[hash>>shift]; a.check == uint32(hash>>16) && at-int(a.at) != offset {
				if _, n := countEchoed(sample, compared, at-int(a.at)); n > most {
					most, offset = n, at-int(a.at)
				}
				tries++
			}
		}
		novel, echoed = novel+all, echoed+most
	}
	return 10*echoed > novel
}

// countEchoed looks at the last bytes of src, minMatch at a time. It counts the groups that do not
// simply continue a run of equal cells, and those of them that also stand an offset earlier.
func countEchoed(src []byte, bytes, offset int) (novel, echoed int) {
	for at := len(src) - bytes; at < len(src); at += minMatch {
		if group := load32(src, at); group != load32(src, at-wordSize) {
			if novel++; offset > 0 && group == load32(src, at-offset) {
				echoed++
			}
		}
	}
	return novel, echoed
}
