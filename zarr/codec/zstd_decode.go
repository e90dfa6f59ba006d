package codec

import (
	"cmp"
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	pool "github.com/libp2p/go-buffer-pool"
)

const (
	zstdMaxBlock        = 128 << 10
	zstdBlockHeaderSize = 3
	zstdMaxWindow       = 1 << 31 // libzstd's limit; decoding in one piece allocates no window

	zstdRawBlock = 0
	zstdRunBlock = 1
)

var zstdDecoders sync.Pool

func (zstdCodec) Decode(dst, src []byte, limit int) ([]byte, error) {
	least, most, err := zstdSizeRange(src)
	if err != nil {
		return nil, damaged("zstd", err)
	}
	if least > limit {
		return nil, tooLong("zstd", limit)
	}
	decoder, ok := zstdDecoders.Get().(*zstd.Decoder)
	if !ok {
		decoder, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(false),
			zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxWindow(zstdMaxWindow))
		if err != nil {
			return nil, err
		}
	}
	defer zstdDecoders.Put(decoder)

	// The decoder's quick loop needs room past its block. Where the last block is much of the whole, a copy pays.
	if least == most && least <= 2*zstdMaxBlock {
		const slack = 64
		roomy := pool.Get(least + slack)
		defer pool.Put(roomy)
		decoded, err := decoder.DecodeAll(src, roomy[:0:least+slack])
		if err != nil || len(decoded) > limit {
			return nil, damaged("zstd", cmp.Or(err, zstd.ErrDecoderSizeExceeded))
		}
		return append(dst[:0], decoded...), nil
	}

	// Frames need not declare their size. Then the room grows until the content fits.
	most = min(most, limit)
	for room := min(max(least, cap(dst)), limit); ; room = min(max(4*room, 4*len(src)), most) {
		dst = sized(dst, room)
		decoded, err := decoder.DecodeAll(src, dst[:0:room])
		switch {
		case err == nil && len(decoded) <= room:
			if len(decoded) > 0 && &decoded[0] != &dst[0] {
				copy(dst, decoded)
			}
			return dst[:len(decoded)], nil
		case err != nil && !errors.Is(err, zstd.ErrDecoderSizeExceeded) && (room >= most || len(decoded)+zstdMaxBlock <= room):
			// Within a block of the end, a lack of room can show as any error.
			return nil, damaged("zstd", err)
		case room >= most:
			return nil, tooLong("zstd", most)
		}
	}
}

func zstdMostHeld(src []byte) int {
	_, most, _ := zstdSizeRange(src)
	return most
}

// zstdSizeRange bounds the decoded size of a series of frames, from their headers alone.
func zstdSizeRange(src []byte) (least, most int, err error) {
	for first := true; first || len(src) > 0; first = false {
		var header zstd.Header
		if src, err = header.DecodeAndStrip(src); err != nil {
			return 0, 0, err
		}
		length, held := int(header.SkippableSize), 0
		if !header.Skippable {
			length, held = zstdBlocks(src, func(int) {})
		}
		if header.HasCheckSum {
			length += checksumSize
		}
		if length > len(src) {
			return 0, 0, io.ErrUnexpectedEOF
		}
		src = src[length:]
		if header.HasFCS {
			if header.FrameContentSize > uint64(held) {
				return 0, 0, errWrongSize
			}
			held = int(header.FrameContentSize)
			least += held
		}
		most += held
	}
	return least, most, nil
}

// zstdBlocks returns the length of a frame's blocks, which exceeds len(src) if they are cut
// short, and the most that they can hold. It visits each.
func zstdBlocks(src []byte, visit func(start int)) (length, held int) {
	for last := false; !last; {
		if len(src)-length < zstdBlockHeaderSize {
			return len(src) + 1, 0
		}
		visit(length)
		header := int(src[length]) | int(src[length+1])<<8 | int(src[length+2])<<16
		stored, decoded := header>>3, zstdMaxBlock
		switch header >> 1 & 3 {
		case zstdRawBlock:
			decoded = stored
		case zstdRunBlock:
			stored, decoded = 1, stored
		default:
			if stored < 3 { // too short to hold even one literal
				decoded = 0
			}
		}
		length += zstdBlockHeaderSize + stored
		held += min(decoded, zstdMaxBlock)
		last = header&1 != 0
	}
	return length, held
}
