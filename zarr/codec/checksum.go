package codec

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/adler32"
	"hash/crc32"
	"io"
	"math/bits"
)

const checksumSize = 4

// checksum stores a little-endian 32-bit sum before or after the data.
type checksum struct {
	id    string
	first bool
}

func newChecksum(id string, config json.RawMessage) (Codec, error) {
	if id == "fletcher32" {
		return checksum{id: id}, parseOptions(config, &v2ID{})
	}
	options := struct {
		v2ID
		Location string `json:"location"`
	}{Location: "start"}
	if id == "crc32c" {
		options.Location = "end"
	}
	if err := parseOptions(config, &options); err != nil {
		return nil, err
	}
	if options.Location != "start" && options.Location != "end" {
		return nil, fmt.Errorf("unknown location %q", options.Location)
	}
	return checksum{id: id, first: options.Location == "start"}, nil
}

func (c checksum) sum(data []byte) uint32 {
	switch c.id {
	case "crc32c":
		return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli))
	case "crc32":
		return crc32.ChecksumIEEE(data)
	case "adler32":
		return adler32.Checksum(data)
	}
	return fletcher32(data)
}

// split returns the two parts of a stored value.
func (c checksum) split(stored []byte) (data, sum []byte) {
	if c.first {
		return stored[checksumSize:], stored[:checksumSize]
	}
	n := len(stored) - checksumSize
	return stored[:n], stored[n:]
}

func (c checksum) Encode(dst, src []byte) ([]byte, error) {
	dst = sized(dst, len(src)+checksumSize)
	data, sum := c.split(dst)
	copy(data, src)
	binary.LittleEndian.PutUint32(sum, c.sum(data))
	return dst, nil
}

func (c checksum) Decode(dst, src []byte, limit int) ([]byte, error) {
	if len(src) < checksumSize {
		return nil, damaged(c.id, io.ErrUnexpectedEOF)
	}
	data, sum := c.split(src)
	if len(data) > limit {
		return nil, tooLong(c.id, limit)
	}
	if stored, actual := binary.LittleEndian.Uint32(sum), c.sum(data); stored != actual {
		return nil, damaged(c.id, fmt.Errorf("the checksum is %08x, but %08x is stored", actual, stored))
	}
	return append(dst[:0], data...), nil
}

// fletcher32 is HDF5's variant: big-endian words, a last odd byte padded with zero, and
// ones' complement sums, in which only zeros add up to zero.
func fletcher32(data []byte) uint32 {
	const span = 1 << 20 // short enough that the sums cannot overflow
	var low, high uint64
	for len(data) > 0 {
		part := data[:min(len(data), span)]
		data = data[len(part):]
		for ; len(part) >= 2; part = part[2:] {
			low += uint64(binary.BigEndian.Uint16(part))
			high += low
		}
		if len(part) == 1 {
			low += uint64(part[0]) << 8
			high += low
		}
		low, high = fold16(low), fold16(high)
	}
	return uint32(high<<16 | low)
}

func fold16(sum uint64) uint64 {
	for bits.Len64(sum) > 16 {
		sum = sum&0xffff + sum>>16
	}
	return sum
}
