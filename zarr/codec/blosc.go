package codec

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"math"
	"slices"
)

// The Blosc 1 format. Numbers are little-endian.
//
//	header  version, stream version, flags, cell size; then 32 bits each: decoded, block and stored size
//	starts  32 bits for each block: where it starts
//	blocks  each is one stream, or one for each byte of a cell; a stream is a 32-bit length and data
//
// A stream whose length is its decoded size is not compressed.
const (
	bloscVersion       = 2
	bloscStreamVersion = 1
	bloscHeaderSize    = 16
	bloscWordSize      = 4
	bloscMaxInput      = math.MaxInt32 - bloscHeaderSize

	bloscByteShuffle = 1 << 0
	bloscCopied      = 1 << 1 // the data follows the header as it is
	bloscBitShuffle  = 1 << 2
	bloscReserved    = 1 << 3
	bloscUnsplit     = 1 << 4
	bloscFormatShift = 5

	bloscMaxStreams   = 16
	bloscMinStreamLen = 128
)

// bloscLayout says how a buffer is divided into blocks and streams.
type bloscLayout struct {
	flags                     byte
	cellSize, size, blockSize int
}

func (l bloscLayout) blocks() int { return (l.size + l.blockSize - 1) / l.blockSize }

// block returns the i-th block of the decoded data.
func (l bloscLayout) block(data []byte, i int) []byte {
	return data[i*l.blockSize : min((i+1)*l.blockSize, l.size)]
}

// streams returns the number of streams in a block of this length. A short last block has one.
func (l bloscLayout) streams(length int) int {
	if l.flags&bloscUnsplit != 0 || length < l.blockSize || l.cellSize > bloscMaxStreams || length/l.cellSize < bloscMinStreamLen {
		return 1
	}
	return l.cellSize
}

func (l bloscLayout) shufflesBytes() bool { return l.flags&bloscByteShuffle != 0 && l.cellSize > 1 }
func (l bloscLayout) shufflesBits() bool  { return l.flags&bloscBitShuffle != 0 }

func (l bloscLayout) putHeader(stored []byte) {
	copy(stored, []byte{bloscVersion, bloscStreamVersion, l.flags, byte(l.cellSize)})
	for i, word := range []int{l.size, l.blockSize, len(stored)} {
		binary.LittleEndian.PutUint32(stored[bloscWordSize*(i+1):], uint32(word))
	}
}

// blosc holds the settings for writing. Reading needs none, as the header has them all.
type blosc struct {
	compressor                 *bloscCompressor
	level, cellSize, blockSize int
	shuffleFlag                byte
}

// bloscShuffle is numcodecs' number for a way to shuffle, which v3 spells as a word.
type bloscShuffle integer

const (
	autoShuffle bloscShuffle = iota - 1
	noShuffle
	byteShuffle
	bitShuffle
)

func (s *bloscShuffle) UnmarshalJSON(text []byte) error {
	if i := slices.Index([]string{`"noshuffle"`, `"shuffle"`, `"bitshuffle"`}, string(text)); i >= 0 {
		*s = bloscShuffle(i)
	} else if err := (*integer)(s).UnmarshalJSON(text); err != nil || *s < autoShuffle || *s > bitShuffle {
		return fmt.Errorf("unknown shuffle %.40s", text)
	}
	return nil
}

func newBlosc(config json.RawMessage, itemSize int) (Codec, error) {
	options := struct {
		v2ID
		Name      string       `json:"cname"`
		Level     integer      `json:"clevel"`
		Shuffle   bloscShuffle `json:"shuffle"`
		BlockSize integer      `json:"blocksize"`
		CellSize  integer      `json:"typesize"`
	}{Name: "lz4", Level: 5, Shuffle: byteShuffle}
	if err := parseOptions(config, &options); err != nil {
		return nil, err
	}
	i := slices.IndexFunc(bloscCompressors, func(c bloscCompressor) bool { return c.name == options.Name })
	if i < 0 {
		return nil, fmt.Errorf("unknown cname %q", options.Name)
	}
	c := blosc{
		compressor: &bloscCompressors[i],
		level:      clamp(int(options.Level), 0, 9),
		cellSize:   itemSize,
		blockSize:  int(options.BlockSize),
	}
	if options.CellSize > 0 {
		c.cellSize = int(options.CellSize)
	}
	switch {
	case options.Shuffle == bitShuffle, options.Shuffle == autoShuffle && c.cellSize == 1:
		c.shuffleFlag = bloscBitShuffle
	case options.Shuffle != noShuffle:
		c.shuffleFlag = bloscByteShuffle
	}
	if c.cellSize < 1 || c.cellSize > math.MaxUint8 {
		c.cellSize = 1
	}
	return c, nil
}
