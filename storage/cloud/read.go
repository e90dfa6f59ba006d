package cloud

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	// headBytes is how much Open reads along with a file's size, which for most files is all of it.
	headBytes = 512 << 10
	// Of a spool's files, the owner wants only the record at the start, and each part only its own tiles.
	inboxFolder    = "inbox/"
	inboxHeadBytes = 1 << 10
)

// span is a range of bytes. The zero value is the whole object.
type span struct{ offset, length int64 }

func (s span) header() string {
	if s.length == 0 {
		return ""
	}
	return fmt.Sprintf("bytes=%d-%d", s.offset, s.offset+s.length-1)
}

// wholeSize returns an object's size from the reply to a read, and checks that the reply starts where it should.
func (s span) wholeSize(contentRange string, contentLength int64) (int64, error) {
	if contentRange == "" && s.offset == 0 && contentLength >= 0 {
		return contentLength, nil
	}
	served, total, _ := strings.Cut(contentRange, "/")
	size, err := strconv.ParseInt(total, 10, 64)
	if err != nil || size < 0 || !strings.HasPrefix(served, fmt.Sprintf("bytes %d-", s.offset)) {
		return 0, fmt.Errorf("the reply to %q has the range %q and the length %d", s.header(), contentRange, contentLength)
	}
	return size, nil
}

type area struct {
	*service
	prefix    string
	sortLimit int
}

func (a *area) Name(key string) string { return strings.TrimSuffix(a.url+a.prefix+key, "/") }

// keyOf is the gate that every key passes on its way to the bucket.
func (a *area) keyOf(key string) (string, error) { return a.prefix + key, storage.CheckKey(key) }

func (a *area) infoOf(found object) storage.Info {
	return storage.Info{Key: strings.TrimPrefix(found.key, a.prefix), Size: found.size, Stamp: found.stamp}
}

func (a *area) Stat(ctx context.Context, key string) (storage.Info, error) {
	key, err := a.keyOf(key)
	if err != nil {
		return storage.Info{}, err
	}
	found, err := a.stat(ctx, key)
	return a.infoOf(found), err
}

func (a *area) ReadAll(ctx context.Context, key string) ([]byte, error) {
	key, err := a.keyOf(key)
	if err != nil {
		return nil, err
	}
	for retries := 2; ; retries-- {
		found, data, n, err := a.begin(ctx, key, span{})
		if err != nil {
			return nil, err
		}
		if err = a.fill(ctx, found, data[n:], int64(n)); err == nil {
			return data, nil
		}
		if retries == 0 || !errors.Is(err, fault.Conflict) {
			return nil, err
		}
	}
}

// begin reads the start of whichever version a key has. If the reply breaks off, only n bytes of data are filled.
func (s *service) begin(ctx context.Context, key string, part span) (found object, data []byte, n int, err error) {
	err = s.try(ctx, key, part.length, func(ctx context.Context) error {
		body, reply, err := s.bucket.get(ctx, key, "", part)
		if err != nil {
			return err
		}
		defer body.Close()
		size := reply.size
		if part.length > 0 {
			size = min(size, part.length)
		}
		found, data = reply, make([]byte, size)
		n, _ = io.ReadFull(body, data)
		if size == 0 { // SeaweedFS serves a folder as an empty object, except to a stat
			_, err = s.bucket.stat(ctx, key)
		}
		return err
	})
	return found, data, n, err
}

// fill reads exactly p from one version, going on from wherever a reply breaks off.
func (s *service) fill(ctx context.Context, from object, p []byte, offset int64) error {
	if len(p) == 0 {
		return ctx.Err()
	}
	err := s.try(ctx, from.key, int64(len(p)), func(ctx context.Context) error {
		body, reply, err := s.bucket.get(ctx, from.key, from.version, span{offset, int64(len(p))})
		if err != nil {
			return err
		}
		defer body.Close()
		if reply.version != from.version {
			return errCondition
		}
		n, err := io.ReadFull(body, p)
		if p, offset = p[n:], offset+int64(n); err != nil {
			return errors.Join(io.ErrUnexpectedEOF, err)
		}
		return nil
	})
	if changed(err) || errors.Is(err, errPastEnd) {
		return s.conflict(from.key)
	}
	return err
}

func (a *area) Open(ctx context.Context, key string) (storage.File, error) {
	first := span{length: headBytes}
	if strings.HasPrefix(key, inboxFolder) {
		first.length = inboxHeadBytes
	}
	key, err := a.keyOf(key)
	if err != nil {
		return nil, err
	}
	found, head, n, err := a.begin(ctx, key, first)
	if errors.Is(err, errPastEnd) || err == nil && found.stamp == "" { // it is empty, or the reply did not say
		read := found.version
		if found, err = a.stat(ctx, key); found.version != read {
			n = 0
		}
	}
	if err != nil {
		return nil, err
	}
	return &file{ctx: ctx, area: a, object: found, head: head[:n]}, nil
}

type file struct {
	ctx    context.Context
	area   *area
	object object
	head   []byte
}

func (f *file) Info() storage.Info { return f.area.infoOf(f.object) }
func (f *file) Close() error       { return nil }

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, fault.Invalid.Errorf("cannot read %s at the offset %d", f.area.url+f.object.key, offset)
	}
	if offset >= f.object.size {
		return 0, io.EOF
	}
	wanted := p[:min(int64(len(p)), f.object.size-offset)]
	n := copy(wanted, f.head[min(offset, int64(len(f.head))):])
	if err := f.area.fill(f.ctx, f.object, wanted[n:], offset+int64(n)); err != nil {
		return 0, err
	}
	if len(wanted) < len(p) {
		return len(wanted), io.EOF
	}
	return len(p), nil
}
