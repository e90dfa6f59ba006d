package bucket

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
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

type area struct {
	*service
	prefix string
}

func (a *area) Name(key string) string { return strings.TrimSuffix(a.URL+a.prefix+key, "/") }

// keyOf is the gate that every key passes on its way to the bucket.
func (a *area) keyOf(key string) (string, error) { return a.prefix + key, storage.CheckKey(key) }

func (a *area) infoOf(found Object) storage.Info {
	info := storage.Info{Key: strings.TrimPrefix(found.Key, a.prefix), Size: found.Size, Stamp: a.stampOf(found)}
	if found.Version != info.Stamp {
		info.Alias = found.Version
	}
	return info
}

// stampOf prefers a hash that the service computed to a stamp that the object carries, since a tool
// may change an object and keep its metadata. The ETag of an upload in parts has a dash, and is no MD5.
func (s *service) stampOf(found Object) string {
	if found.Stamp != found.Version || s.can().versionIsMD5 && !strings.Contains(found.Version+found.Carried, "-") {
		return found.Stamp
	}
	return cmp.Or(found.Carried, found.Stamp)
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
		found, data, n, err := a.begin(ctx, key, Span{})
		if err != nil {
			return nil, err
		}
		if err = a.fill(ctx, found, data[n:], int64(n)); err == nil {
			return data, nil
		}
		if retries == 0 || !errors.Is(err, fault.Conflict) {
			return nil, err
		}
		ctx = storage.Afresh(ctx)
	}
}

// begin reads the start of whichever version a key has. If the reply breaks off, only n bytes of data are filled.
func (s *service) begin(ctx context.Context, key string, part Span) (_ Object, data []byte, n int, _ error) {
	shared := storage.SharesReads(ctx)
	read, err := share(ctx, s, part, key, func(ctx context.Context) (beginning, error) { return s.get(ctx, key, part) })
	if shared {
		read.data = slices.Clone(read.data)
	}
	return read.found, read.data, read.filled, err
}

type beginning struct {
	found  Object
	data   []byte
	filled int
}

func (s *service) get(ctx context.Context, key string, part Span) (read beginning, err error) {
	err = s.try(ctx, key, part.Length, func(ctx context.Context) error {
		body, reply, err := s.Driver.Get(ctx, key, "", part)
		if err != nil {
			return err
		}
		defer body.Close()
		size := reply.Size
		if part.Length > 0 {
			size = min(size, part.Length)
		}
		read.found, read.data = reply, make([]byte, size)
		read.filled, _ = io.ReadFull(body, read.data)
		if size == 0 { // SeaweedFS serves a folder as an empty object, except to a stat
			_, err = s.Driver.Stat(ctx, key)
		}
		return err
	})
	return read, err
}

// fill reads exactly p from one version, going on from wherever a reply breaks off.
func (s *service) fill(ctx context.Context, from Object, p []byte, offset int64) error {
	if len(p) == 0 {
		return ctx.Err()
	}
	err := s.try(ctx, from.Key, int64(len(p)), func(ctx context.Context) error {
		body, reply, err := s.Driver.Get(ctx, from.Key, from.Version, Span{offset, int64(len(p))})
		if err != nil {
			return err
		}
		defer body.Close()
		if reply.Version != from.Version {
			return errCondition
		}
		n, err := io.ReadFull(body, p)
		if p, offset = p[n:], offset+int64(n); err != nil {
			return errors.Join(io.ErrUnexpectedEOF, err)
		}
		return nil
	})
	if changed(err) || errors.Is(err, errPastEnd) {
		return s.conflict(from.Key)
	}
	return err
}

func (a *area) Open(ctx context.Context, key string) (storage.File, error) {
	first := Span{Length: headBytes}
	if strings.HasPrefix(key, inboxFolder) {
		first.Length = inboxHeadBytes
	}
	key, err := a.keyOf(key)
	if err != nil {
		return nil, err
	}
	found, head, n, err := a.begin(ctx, key, first)
	if errors.Is(err, errPastEnd) || err == nil && found.Stamp == "" { // it is empty, or the reply did not say
		read := found.Version
		if found, err = a.stat(ctx, key); found.Version != read {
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
	object Object
	head   []byte
}

func (f *file) Info() storage.Info { return f.area.infoOf(f.object) }
func (f *file) Close() error       { return nil }

func (f *file) ReadAt(p []byte, offset int64) (int, error) {
	if offset < 0 {
		return 0, fault.Invalid.Errorf("cannot read %s at the offset %d", f.area.URL+f.object.Key, offset)
	}
	if offset >= f.object.Size {
		return 0, io.EOF
	}
	wanted := p[:min(int64(len(p)), f.object.Size-offset)]
	n := copy(wanted, f.head[min(offset, int64(len(f.head))):])
	if err := f.area.fill(f.ctx, f.object, wanted[n:], offset+int64(n)); err != nil {
		return 0, err
	}
	if len(wanted) < len(p) {
		return len(wanted), io.EOF
	}
	return len(p), nil
}
