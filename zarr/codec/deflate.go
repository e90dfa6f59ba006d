package codec

import (
	"bytes"
	"encoding/json"
	"io"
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
	id        string
	newWriter func(level int) (deflateWriter, error)
	// open starts reading src, with the idle reader if that is not nil.
	open    func(idle any, src io.Reader) (io.Reader, error)
	readers sync.Pool
	writers [flate.BestCompression + 1]sync.Pool
}

var gzipFormat = deflateFormat{
	id:        "gzip",
	newWriter: func(level int) (deflateWriter, error) { return gzip.NewWriterLevel(nil, level) },
	open: func(idle any, src io.Reader) (io.Reader, error) {
		if r, ok := idle.(*gzip.Reader); ok {
			return r, r.Reset(src)
		}
		return gzip.NewReader(src)
	},
}

var zlibFormat = deflateFormat{
	id:        "zlib",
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

func (c deflate) Encode(dst, src []byte) ([]byte, error) {
	pool := &c.format.writers[c.level]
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
