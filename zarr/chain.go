package zarr

import (
	"errors"
	"io"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// chain is a list of codecs from bytes to bytes, in the order of encoding.
type chain []codec.Codec

// likelyBound is room for what a codec usually makes of size bytes at worst.
func likelyBound(size int) int { return size + size/128 + 512 }

// encodedLimit is more than any sane writer makes of size bytes.
func encodedLimit(size int) int { return size + size/2 + 1<<20 }

// overhead returns what encoding adds, if that is always the same.
func (c chain) overhead() (total int, fixed bool) {
	for _, stage := range c {
		bytes, fixed := codec.Overhead(stage)
		if !fixed {
			return 0, false
		}
		total += bytes
	}
	return total, true
}

// encode takes over a pooled buffer, and returns one.
func (c chain) encode(data []byte) ([]byte, error) {
	for _, stage := range c {
		encoded, err := stage.Encode(pool.Get(likelyBound(len(data)))[:0], data)
		pool.Put(data)
		if err != nil {
			return nil, err
		}
		data = encoded
	}
	return data, nil
}

// read decodes stored bytes to at most limit, using the capacity of dst.
func (c chain) read(dst []byte, stored span, limit int) ([]byte, error) {
	if stored.size > int64(encodedLimit(limit)) || len(c) == 0 && stored.size > int64(limit) {
		return nil, fault.Damaged.Errorf("%d stored bytes are too many for a chunk of at most %d", stored.size, limit)
	}
	if len(c) == 0 {
		if int64(cap(dst)) < stored.size {
			dst = make([]byte, stored.size)
		}
		return dst[:stored.size], stored.readAt(dst[:stored.size], 0)
	}
	data := pool.Get(int(stored.size))
	defer func() { pool.Put(data) }()
	if err := stored.readAt(data, 0); err != nil {
		return nil, err
	}
	for i := len(c) - 1; i > 0; i-- {
		decoded, err := c[i].Decode(pool.Get(likelyBound(max(cap(dst), len(data))))[:0], data, encodedLimit(limit))
		if err != nil {
			return nil, undecodable(err)
		}
		pool.Put(data)
		data = decoded
	}
	dst, err := c[0].Decode(dst[:0], data, limit)
	return dst, undecodable(err)
}

// undecodable calls a codec's failure damage, unless the data is merely in a variant that it lacks.
func undecodable(err error) error {
	if err == nil || errors.Is(err, fault.Unsupported) || errors.Is(err, fault.Damaged) {
		return err
	}
	return fault.Damaged.Errorf("%w", err)
}

// span is a range of a reader.
type span struct {
	from         io.ReaderAt
	offset, size int64
}

func (s span) slice(offset, size int64) span { return span{s.from, s.offset + offset, size} }

// readAt fills dst from an offset within the span.
func (s span) readAt(dst []byte, offset int64) error {
	if len(dst) == 0 {
		return nil
	}
	n, err := s.from.ReadAt(dst, s.offset+offset)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a failed request, not the end of the data
		return err
	}
	if n < len(dst) {
		return fault.Damaged.Errorf("the chunk is cut short at byte %d", s.offset+offset+int64(n))
	}
	return nil
}
