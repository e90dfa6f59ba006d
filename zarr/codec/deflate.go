package codec

import (
	"bytes"
	"encoding/json"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
)

// zlibDefaultLevel is what level -1 stands for.
const zlibDefaultLevel = 6

type deflateWriter interface {
	io.WriteCloser
	Reset(io.Writer)
}

// deflateFormat is a wrapping of DEFLATE streams, with its idle readers and writers.
type deflateFormat struct {
	id                      string
	headerSize, trailerSize int
	newWriter               func(level int) (deflateWriter, error)
	// open starts reading src, with the idle reader if that is not nil.
	open    func(idle any, src io.Reader) (io.Reader, error)
	readers sync.Pool
	writers [flate.BestCompression - flate.HuffmanOnly + 1]sync.Pool // by level, from the lowest
}

var gzipFormat = deflateFormat{
	id:         "gzip",
	headerSize: 10, trailerSize: 8,
	newWriter: func(level int) (deflateWriter, error) { return gzip.NewWriterLevel(nil, level) },
	open: func(idle any, src io.Reader) (io.Reader, error) {
		if r, ok := idle.(*gzip.Reader); ok {
			return r, r.Reset(src)
		}
		return gzip.NewReader(src)
	},
}

var zlibFormat = deflateFormat{
	id:         "zlib",
	headerSize: 2, trailerSize: 4,
	newWriter: func(level int) (deflateWriter, error) { return zlib.NewWriterLevel(nil, level) },
	open: func(idle any, src io.Reader) (io.Reader, error) {
		if r, ok := idle.(zlib.Resetter); ok {
			return idle.(io.Reader), r.Reset(src, nil)
		}
		return zlib.NewReader(src)
	},
}

type deflate struct {
	format *deflateFormat
	level  int
}

func newDeflate(id string, config json.RawMessage) (Codec, error) {
	level, err := parseLevel(config)
	if level == flate.DefaultCompression {
		level = zlibDefaultLevel
	}
	c := deflate{&zlibFormat, clamp(level, flate.NoCompression, flate.BestCompression)}
	if id == "gzip" {
		c.format = &gzipFormat
	}
	return c, err
}

// libraryLevels gives, for each of zlib's levels, one of klauspost's that is about as small on
// data that is not repetitive. That one is still the faster.
var libraryLevels = [...]int{0, 6, 6, 6, 6, 6, 7, 8, 9, 9}

// firstCodingLevel is the lowest of klauspost's that does not store a block with few matches as it is.
const firstCodingLevel = 7

func (c deflate) Encode(dst, src []byte) ([]byte, error) {
	level := libraryLevels[c.level]
	dst, err := deflate{c.format, level}.encodeByLibrary(dst, src)
	if err != nil || level == flate.NoCompression || len(src) == 0 || len(src) >= math.MaxUint32 {
		return dst, err
	}
	if level < firstCodingLevel && 10*len(dst) > 9*len(src) {
		if dst, err = keepShorter(dst, src, deflate{c.format, flate.HuffmanOnly}.encodeByLibrary); err != nil {
			return dst, err
		}
	}
	if pay, err := c.chainsPay(dst, src); err != nil || !pay {
		return dst, err
	}
	return c.withChains(dst, src)
}

func (c deflate) encodeByLibrary(dst, src []byte) ([]byte, error) {
	pool := &c.format.writers[c.level-flate.HuffmanOnly]
	w, ok := pool.Get().(deflateWriter)
	if !ok {
		var err error
		if w, err = c.format.newWriter(c.level); err != nil {
			return nil, err
		}
	}
	out := bytes.NewBuffer(dst[:0])
	w.Reset(out)
	err := writeAll(w, src)
	dst, *out = out.Bytes(), bytes.Buffer{} // the idle writer must not keep the result alive
	pool.Put(w)
	return dst, err
}

func (c deflate) Decode(dst, src []byte, limit int) ([]byte, error) {
	in := bytes.NewReader(src)
	r, err := c.format.open(c.format.readers.Get(), in)
	if err != nil {
		return nil, damaged(c.format.id, err)
	}
	dst, err = readAll(c.format.id, dst, r, limit)
	in.Reset(nil)
	c.format.readers.Put(r)
	return dst, err
}
