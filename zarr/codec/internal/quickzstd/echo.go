package quickzstd

import (
	"bytes"
	"encoding/binary"
	"math/bits"
)

const (
	anchorStep  = 256
	anchorLen   = 32
	maxEchoBits = 15
)

// echoes finds long repeats, such as equal planes, that the finder misses when nearer chance matches
// crowd them out. It notes one position in every anchorStep, so any repeat shows within so many bytes.
type echoes struct {
	hashShift uint64
	anchors   [1 << maxEchoBits]uint32
}

func (e *echoes) reset(size int) {
	hashBits := min(bits.Len(uint(size/anchorStep))+1, maxEchoBits)
	clear(e.anchors[:1<<hashBits])
	e.hashShift = uint64(64 - hashBits)
}

func (e *echoes) slot(src []byte, at int) *uint32 {
	anchor, le := (*[anchorLen]byte)(src[at:]), binary.LittleEndian
	mixed := le.Uint64(anchor[0:]) ^ bits.RotateLeft64(le.Uint64(anchor[8:]), 17) ^
		bits.RotateLeft64(le.Uint64(anchor[16:]), 34) ^ bits.RotateLeft64(le.Uint64(anchor[24:]), 51)
	return &e.anchors[mixed*hashMultiplier>>(e.hashShift&63)]
}

// note takes in the block src[start:].
func (e *echoes) note(src []byte, start int) {
	for at := start; at+anchorLen <= len(src); at += anchorStep {
		*e.slot(src, at) = uint32(at)
	}
}

// find returns where in an earlier block the data at position at stood before.
func (e *echoes) find(src []byte, at int) (from int, ok bool) {
	const echoLen = anchorStep + anchorLen
	if at+echoLen > len(src) {
		return 0, false
	}
	for ahead := range anchorStep {
		from = int(*e.slot(src, at+ahead)) - ahead
		if from >= 0 && from < at && bytes.Equal(src[from:from+echoLen], src[at:at+echoLen]) {
			return from, true
		}
	}
	return 0, false
}
