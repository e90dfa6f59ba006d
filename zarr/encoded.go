package zarr

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
)

const (
	// scratchMemory is how much of a shard's new bytes stay in memory; the rest go to a temporary file.
	scratchMemory = 32 << 20
	writeSize     = 1 << 20
)

// Encoded is a chunk that is ready to be stored. The old chunk must stay readable until it is written.
type Encoded struct {
	spans   spans
	scratch holding
}

// Empty reports whether all cells are the fill value, so that the chunk is to be left out of the store.
func (e *Encoded) Empty() bool { return len(e.spans) == 0 }

// Size returns how many bytes [Encoded.WriteTo] writes.
func (e *Encoded) Size() int64 { return e.spans.size() }

// WriteTo writes the chunk from start to end, in large writes. It can be called again.
func (e *Encoded) WriteTo(w io.Writer) (int64, error) { return e.spans.writeTo(w) }

// Release frees the chunk's memory and scratch file.
func (e *Encoded) Release() {
	for _, data := range e.scratch.buffers {
		pool.Put(data)
	}
	if e.scratch.file != nil {
		_ = e.scratch.file.Close() // nothing in it is needed any more
	}
	e.spans, e.scratch.buffers, e.scratch.file = nil, nil, nil
}

// memory is a reader whose bytes can be written without a copy.
type memory struct {
	bytes.Reader
	data []byte
}

func memorySpan(data []byte) span {
	return span{&memory{*bytes.NewReader(data), data}, 0, int64(len(data))}
}

// spans are bytes, end to end.
type spans []span

// add appends the spans that have a reader, and joins neighbours so that they take one read.
func (s spans) add(more ...span) spans {
	for _, next := range more {
		if last := len(s) - 1; last >= 0 && s[last].offset+s[last].size == next.offset && s[last].from == next.from {
			s[last].size += next.size
		} else if next.from != nil {
			s = append(s, next)
		}
	}
	return s
}

func (s spans) size() (total int64) {
	for _, part := range s {
		total += part.size
	}
	return total
}

func (s spans) writeTo(w io.Writer) (written int64, err error) {
	write := func(data []byte) {
		if len(data) > 0 && err == nil {
			var n int
			n, err = w.Write(data)
			written += int64(n)
		}
	}
	var buffer []byte
	defer func() { pool.Put(buffer) }()
	for _, part := range s {
		if held, ok := part.from.(*memory); ok && (len(s) == 1 || part.size >= writeSize) {
			write(buffer)
			write(held.data[part.offset:][:part.size])
			buffer = buffer[:0]
			continue
		}
		if buffer == nil {
			buffer = pool.Get(int(min(s.size(), writeSize)))[:0]
		}
		for done := int64(0); done < part.size && err == nil; {
			free := buffer[len(buffer):min(int64(cap(buffer)), int64(len(buffer))+part.size-done)]
			err = part.readAt(free, done)
			buffer, done = buffer[:len(buffer)+len(free)], done+int64(len(free))
			if len(buffer) == cap(buffer) {
				write(buffer)
				buffer = buffer[:0]
			}
		}
	}
	write(buffer)
	return written, err
}

// holding has the new bytes of a chunk until it is written.
type holding struct {
	mu               sync.Mutex
	buffers          [][]byte
	file             *os.File
	inMemory, inFile int64
}

// keep takes over a pooled buffer. The only one of a chunk stays in memory as it is, whatever its size.
func (s *holding) keep(data []byte, only bool) (span, error) {
	if !only && cap(data) > 2*len(data) {
		snug := pool.Get(len(data))
		copy(snug, data)
		pool.Put(data)
		data = snug
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if only || s.inMemory+int64(cap(data)) <= scratchMemory {
		s.buffers, s.inMemory = append(s.buffers, data), s.inMemory+int64(cap(data))
		return memorySpan(data), nil
	}
	defer pool.Put(data)
	if err := s.spill(data); err != nil {
		return span{}, fmt.Errorf("keeping part of a large shard in the temporary folder: %w", err)
	}
	return span{s.file, s.inFile - int64(len(data)), int64(len(data))}, nil
}

func (s *holding) spill(data []byte) (err error) {
	if s.file == nil {
		if s.file, err = scratch.File(); err != nil {
			return err
		}
	}
	n, err := s.file.Write(data)
	s.inFile += int64(n)
	return err
}
