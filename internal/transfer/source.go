package transfer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/catalog"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// Source is what is copied: a plain store, or a version.
type Source interface {
	// Location is the source's canonical path or URL.
	Location() string

	traits() storage.Traits
	// canChange reports whether others can change the source while it is read.
	canChange() bool
	// list yields every key. Those other than documents come in order.
	list(ctx context.Context) iter.Seq2[storage.Info, error]
	document(ctx context.Context, key string) ([]byte, error)
	open(ctx context.Context, key string) (file, error)
}

type file interface {
	io.ReaderAt
	io.Closer
	Size() int64
}

type storedFile struct{ storage.File }

func (f storedFile) Size() int64 { return f.Info().Size }

// Plain returns a store's plain view as a source.
func Plain(store storage.Store) Source { return plain{store} }

type plain struct{ store storage.Store }

func (p plain) Location() string       { return p.store.Location() }
func (p plain) traits() storage.Traits { return p.store.Traits() }
func (plain) canChange() bool          { return true }

func (p plain) list(ctx context.Context) iter.Seq2[storage.Info, error] {
	return p.store.Plain().List(ctx, "")
}

func (p plain) document(ctx context.Context, key string) ([]byte, error) {
	data, err := p.store.Plain().ReadAll(ctx, key)
	return data, p.explain(err)
}

func (p plain) open(ctx context.Context, key string) (file, error) {
	opened, err := p.store.Plain().Open(ctx, key)
	return storedFile{opened}, p.explain(err)
}

// explain takes a key that was listed, and is gone, for a change.
func (p plain) explain(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return changed(p)
	}
	return err
}

func changed(source Source) error {
	return fault.Conflict.Errorf("%s changed while it was copied: repeat the copy, which keeps the arrays that did not change", source.Location())
}

// Version returns what a version holds below a folder, or "" for all of it, as a source.
func Version(ctx context.Context, snapshot *manifest.Snapshot, folder string) (Source, error) {
	files := version{snapshot, catalog.Prefix(folder)}
	if len(snapshot.OutdatedLevels) == 0 {
		return files, nil
	}
	view, err := merge.Pin(ctx, snapshot)
	return outdated{files, view}, err
}

type version struct {
	snapshot *manifest.Snapshot
	prefix   string
}

func (v version) Location() string       { return v.snapshot.History().Store().Location() }
func (v version) traits() storage.Traits { return v.snapshot.History().Store().Traits() }
func (version) canChange() bool          { return false }

// list gives each object the stamp that its plain file has, so that a copy can go on from either.
func (v version) list(ctx context.Context) iter.Seq2[storage.Info, error] {
	return func(yield func(storage.Info, error) bool) {
		for _, table := range []manifest.Table[*stored.Entry]{v.snapshot.DocumentTable(), v.snapshot.ObjectTable()} {
			for row, err := range table.Scan(ctx, v.prefix, "") {
				object := row.Value.GetObject()
				info := storage.Info{Key: strings.TrimPrefix(row.Key, v.prefix), Size: object.GetSize(), Stamp: object.GetStamp()}
				if info.Stamp == "" {
					info.Stamp = fmt.Sprintf("%x", object.GetId())
				}
				if (object != nil || err != nil) && !yield(info, err) {
					return
				}
			}
		}
	}
}

func (v version) document(ctx context.Context, key string) ([]byte, error) {
	entry, err := v.snapshot.Entry(ctx, v.prefix+key)
	return entry.GetDocument(), err
}

func (v version) open(ctx context.Context, key string) (file, error) {
	entry, err := v.snapshot.Entry(ctx, v.prefix+key)
	if err != nil {
		return nil, err
	}
	reader, err := v.snapshot.OpenObject(ctx, v.prefix+key, entry.GetObject())
	if err != nil {
		return nil, fmt.Errorf("%s of version %d: %w", v.prefix+key, v.snapshot.Version, err)
	}
	return reader, nil
}
