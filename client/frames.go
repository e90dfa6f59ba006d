package client

import (
	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

const (
	// opSize is about what an op costs apart from its data. It bounds the ops in a frame.
	opSize = 128
	// Data smaller than borrowFrom is cheaper to copy than to give a frame of its own.
	borrowFrom = 64 << 10
)

// frame is one message of a write.
type frame struct {
	ops  []*api.Op
	data []byte
	// head is about how many bytes the ops take.
	head int
	// borrowed data is not the frame's to release.
	borrowed bool
}

func (f *frame) append(op *api.Op, size int) {
	op.DataSize = uint64(size)
	f.ops = append(f.ops, op)
	f.head += opSize + len(op.GetPutCells().GetSelection().GetPoints()) + len(op.GetPutCells().GetWhere()) + len(op.GetPutDocument().GetDocument())
}

func (f frame) release() {
	if !f.borrowed {
		pool.Put(f.data)
	}
}

// framer packs ops into frames.
type framer struct {
	// emit takes over each frame but the last, which stays in open.
	emit func(frame) error
	// borrow lets frames point into the caller's memory.
	borrow bool
	// operator is that of the cells that are being added.
	operator zarr.Operator
	open     frame
}

// makeRoom ends the open frame, unless it can take size more bytes.
func (f *framer) makeRoom(size int) error {
	if len(f.open.ops) == 0 || f.open.head < wire.FrameSize &&
		(size == 0 || !f.open.borrowed && len(f.open.data)+size <= wire.FrameSize) {
		return nil
	}
	return f.emit(f.take())
}

func (f *framer) take() frame {
	taken := f.open
	f.open = frame{}
	return taken
}

// reserve adds an op, and returns the room for its data.
func (f *framer) reserve(op *api.Op, size int) ([]byte, error) {
	if err := f.makeRoom(size); err != nil {
		return nil, err
	}
	data, at := f.open.data, len(f.open.data)
	if at+size > cap(data) {
		grown := pool.Get(at + size) // the pool rounds up to a power of two
		copy(grown, data)
		pool.Put(data)
		data = grown
	}
	f.open.append(op, size)
	f.open.data = data[:at+size]
	return f.open.data[at:], nil
}

// add adds an op with its data.
func (f *framer) add(op *api.Op, data []byte) error {
	if err := f.makeRoom(len(data)); err != nil {
		return err
	}
	if f.borrow && len(data) >= borrowFrom && len(f.open.data) == 0 {
		f.open.append(op, len(data))
		f.open.data, f.open.borrowed = data, true
		return nil
	}
	room, err := f.reserve(op, len(data))
	copy(room, data)
	return err
}
