// Package codec holds Zarr's bytes-to-bytes codecs: compressors, checksums and the shuffle filter.
//
// They are zstd, gzip, zlib, lz4, bz2, blosc, crc32c, crc32, adler32, fletcher32 and shuffle, in the
// formats of numcodecs. Compressed bytes may differ from those of the C libraries.
//
// # The effort of zstd
//
// Level 0, Zarr's default, stands for libzstd's level 3. Package quickzstd aims at the size of that
// level in the least time, and every level starts with it. Above level 3, repetitive data is also
// searched more thoroughly, and above level 9 klauspost's best encoder has a try. The shortest frame
// is kept. Every frame declares its decoded size.
package codec

import (
	"encoding/json"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Codec turns bytes into stored bytes and back. It is safe for concurrent use.
//
// Both methods append to dst[:0] and may use all of its capacity; dst must not overlap src.
type Codec interface {
	// Encode returns the stored form of src.
	Encode(dst, src []byte) ([]byte, error)
	// Decode returns what src stores, in dst's own memory if it fits there. It fails with
	// [fault.Damaged] if src is malformed or holds more than limit bytes. The limit may be
	// loose: memory follows what src can really hold.
	Decode(dst, src []byte, limit int) ([]byte, error)
}

// New returns the codec with a v2 id, a v3 name or a "numcodecs." name. For v2, config is the whole
// object; it may be empty. The size of a cell in the buffers to encode, as numcodecs would see it, is
// itemSize. An unknown codec or option gives [fault.Unsupported].
func New(name string, config json.RawMessage, itemSize int) (Codec, error) {
	var c Codec
	var err error
	switch id := strings.TrimPrefix(name, "numcodecs."); id {
	case "zstd":
		c, err = newZstd(config)
	case "gzip", "zlib":
		c, err = newDeflate(id, config)
	case "blosc":
		c, err = newBlosc(config, itemSize)
	case "lz4":
		c, err = newLZ4(config)
	case "bz2":
		c, err = newBz2(config)
	case "shuffle":
		c, err = newShuffle(config)
	case "crc32c", "crc32", "adler32", "fletcher32":
		c, err = newChecksum(id, config)
	default:
		return nil, fault.Unsupported.Errorf("codec %q is not supported", name)
	}
	if err != nil {
		return nil, fault.Unsupported.Errorf("codec %q is not supported with this configuration: %w", name, err)
	}
	return c, nil
}

// Overhead returns how many bytes c adds to its input, and whether that is the same for all inputs.
func Overhead(c Codec) (bytes int, fixed bool) {
	switch c.(type) {
	case checksum:
		return checksumSize, true
	case shuffleFilter:
		return 0, true
	}
	return 0, false
}

func damaged(id string, cause error) error {
	return fault.Damaged.Errorf("damaged %s data: %w", id, cause)
}

func tooLong(id string, limit int) error {
	return fault.Damaged.Errorf("damaged %s data: it holds more than the %d bytes expected", id, limit)
}

func tooBigFor(id string, most int) error {
	return fault.Invalid.Errorf("%s holds at most %d bytes; use smaller chunks", id, most)
}
