package manifest

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"io"
	"sync"

	pool "github.com/libp2p/go-buffer-pool"

	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

const (
	// ObjectsFolder holds the objects.
	ObjectsFolder = "chunks"

	// checksumBlock is how many bytes share a checksum, so that a range can be checked on its own. Frozen.
	checksumBlock = 64 << 10
	// Objects made one after another share a folder, so that a commit syncs few folders.
	objectsInFolder = 4096
	batchSize       = 8
)

type objectNames struct {
	mu    sync.Mutex
	batch []byte
	used  uint16
}

// NewObjectID returns an id that nobody has used.
func (h *History) NewObjectID() []byte {
	n := &h.names
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.batch == nil || n.used == objectsInFolder {
		n.batch, n.used = randomBytes(batchSize), 0
	}
	n.used++
	return binary.BigEndian.AppendUint16(n.batch[:batchSize:batchSize], n.used)
}

// ObjectKey returns an object's key in the journal.
func ObjectKey(object *stored.Object) string {
	cut := min(batchSize, len(object.Id))
	return ObjectsFolder + "/" + hex.EncodeToString(object.Id[:cut]) + "/" + hex.EncodeToString(object.Id[cut:])
}

// IsChecked reports whether an object carries its checksums.
func IsChecked(object *stored.Object) bool {
	return int64(len(object.Checksums)) == (object.Size+checksumBlock-1)/checksumBlock
}

// PutObject stores a new object. It is durable once a draft is committed.
func (h *History) PutObject(ctx context.Context, contents io.WriterTo) (*stored.Object, error) {
	object := &stored.Object{Id: h.NewObjectID()}
	return object, h.PutObjectAs(ctx, object, contents)
}

// PutObjectAs is [History.PutObject] for an object that has its id. It fills in the rest.
func (h *History) PutObjectAs(ctx context.Context, object *stored.Object, contents io.WriterTo) error {
	info, err := h.store.Put(ctx, ObjectKey(object), summed{contents, object})
	object.Stamp = info.Stamp
	return err
}

// Checksums returns an object with the size and the checksums of some contents.
func Checksums(contents io.WriterTo) (*stored.Object, error) {
	object := &stored.Object{}
	_, err := summed{contents, object}.WriteTo(io.Discard)
	return object, err
}

// Contents makes a file of a known size an [io.WriterTo], with reads large enough for an object store.
type Contents struct {
	File io.ReaderAt
	Size int64
}

// WriteTo writes the whole file.
func (c Contents) WriteTo(w io.Writer) (int64, error) {
	buffer := pool.Get(int(min(c.Size+1, 4<<20)))
	defer pool.Put(buffer)
	return io.CopyBuffer(struct{ io.Writer }{w}, io.NewSectionReader(c.File, 0, c.Size), buffer)
}

// summed fills in an object's size and checksums as its contents go by.
type summed struct {
	contents io.WriterTo
	object   *stored.Object
}

func (s summed) WriteTo(w io.Writer) (int64, error) {
	s.object.Size, s.object.Checksums = 0, nil
	return s.contents.WriteTo(summingWriter{w, s.object})
}

type summingWriter struct {
	to     io.Writer
	object *stored.Object
}

func (w summingWriter) Write(data []byte) (int, error) {
	o := w.object
	for rest := data; len(rest) > 0; {
		used := int(o.Size % checksumBlock)
		if used == 0 {
			o.Checksums = append(o.Checksums, 0)
		}
		n, last := min(len(rest), checksumBlock-used), &o.Checksums[len(o.Checksums)-1]
		*last = checksum.Update(*last, rest[:n])
		o.Size, rest = o.Size+int64(n), rest[n:]
	}
	return w.to.Write(data)
}
