// Package storage gives folders and object stores one small interface.
//
// A [Store] has two areas: the plain view (data.zarr) and the journal beside it (data.zarr.journal).
// Keys are relative, with "/" between names. An error matches [io/fs.ErrNotExist] only where a key
// is truly absent, never after a failed or refused request. Everything is safe for concurrent use.
package storage

import (
	"context"
	"io"
	"iter"
)

// Info describes a stored file.
type Info struct {
	Key  string
	Size int64
	// Stamp changes whenever the contents may have: the modification time in a folder, the MD5 or
	// else the ETag in a bucket. Publishing and keeping a file preserve it, also where a copy gets a new ETag.
	Stamp string
	// Alias is the ETag or generation in a bucket, if that is not the stamp. A listing may show only
	// this, in the stamp's place, as S3's does under KMS encryption: Stat then shows both.
	Alias string
}

// Matches reports whether a file still has a size and a stamp that it was once seen with. If a listing
// described the file, false is not final: see [Confirm].
func (i Info) Matches(size int64, stamp string) bool {
	return i.Size == size && (i.Stamp == stamp || i.Alias == stamp && stamp != "")
}

// Confirm returns a listed file's description, in full if it would otherwise not match a size and a stamp.
// That may take a request, but never a download.
func Confirm(ctx context.Context, area Area, listed Info, size int64, stamp string) (Info, error) {
	if listed.Size != size || listed.Matches(size, stamp) {
		return listed, nil
	}
	return area.Stat(ctx, listed.Key)
}

// File is an open file. All its reads see the same contents, or fail.
type File interface {
	io.ReaderAt
	io.Closer
	Info() Info
}

// Area reads the plain view or the journal. It needs no write permission.
type Area interface {
	// Name returns a key's path or URL, for messages.
	Name(key string) string
	// Open opens a file. Its reads end with ctx.
	Open(ctx context.Context, key string) (File, error)
	ReadAll(ctx context.Context, key string) ([]byte, error)
	// Stat describes a key as it is now, also on NFS. See [AsOfNow] for many keys.
	Stat(ctx context.Context, key string) (Info, error)
	// List yields every file below a folder ("" is the root), in the byte order of their keys.
	// An absent folder has none.
	List(ctx context.Context, folder string) iter.Seq2[Info, error]
	// Children returns the sorted names directly in a folder; those of folders end in "/".
	Children(ctx context.Context, folder string) ([]string, error)
}

// Store is a Zarr store with its journal. The methods that write take keys of the journal.
type Store interface {
	// Location is the plain view's canonical path or URL: the same for every spelling of it.
	Location() string
	// Plain never shows the journal of a store that lies inside this one.
	Plain() Area
	Journal() Area
	// Traits says how the kinds of storage differ.
	Traits() Traits

	// Init creates both areas where they are absent. The journal gets the plain view's permissions.
	Init(ctx context.Context) error
	// Create durably stores a key that is alone in its folder, unless that folder exists: then the
	// error matches [io/fs.ErrExist]. Of those who race, one succeeds, and nobody sees a part of the
	// data. The data must be unique to the caller, since a lost reply is resolved by reading it back.
	Create(ctx context.Context, key string, data []byte, access Access) error
	// Replace durably and atomically stores a key.
	Replace(ctx context.Context, key string, data []byte, access Access) error
	// Put stores a key that nobody has used. It is durable after the next Sync.
	Put(ctx context.Context, key string, data io.WriterTo) (Info, error)
	// Keep makes a plain file available under an unused key, as a reflink, a hard link or else
	// a copy, and fails with a conflict if it no longer matches plain. It is durable after the next Sync.
	Keep(ctx context.Context, plain Info, key string) error
	// Link is Keep without the copy: it reports false where that would take space.
	Link(ctx context.Context, plain Info, key string) (bool, error)
	// Unshare puts a key out of the reach of tools that write to plain files in place. If the key is a
	// hard link, a copy with the same stamp replaces it atomically. That is durable after the next Sync,
	// and lasts until the key is next published. Unshare returns the bytes of space that it took. An
	// absent key is an error that matches [io/fs.ErrNotExist], except in a bucket, where it makes no request.
	Unshare(ctx context.Context, key string) (copied int64, err error)
	// Delete removes a key. An absent one is not an error.
	Delete(ctx context.Context, key string) error
	// Sync makes all that returned before it durable, in both areas. Once a disk has failed to sync,
	// it fails until the store is opened again.
	Sync(ctx context.Context) error

	// Stage returns the publisher of one claim to ownership, under a name that nobody has used.
	Stage(ctx context.Context, name string) (Publisher, error)
	// Stages returns the names of the publishers that are not fenced.
	Stages(ctx context.Context) ([]string, error)
	// Fence stops a publisher for good. In a folder that includes a change that is paused halfway; in an
	// object store such a change is held back only by its condition.
	Fence(ctx context.Context, name string) error

	// Enclosing returns the outermost folder above the store that is a Zarr node or has a journal, or "".
	Enclosing(ctx context.Context) (location string, err error)

	// RemoveJournal removes the journal area.
	RemoveJournal(ctx context.Context, how Removal) error
	Close() error
}

// Removal keeps [Store.RemoveJournal] from harming whoever has taken over, however long its caller is paused.
// The zero value is for a journal that nobody else uses.
type Removal struct {
	// Confirm fails once the journal is no longer the caller's to remove. It is called after what is to go was chosen.
	Confirm func(context.Context) error
	// Stage is the caller's publisher. In a folder the removal is one step, which cannot happen once that is fenced.
	Stage string
	// Kept are keys that an object store leaves. It deletes each of the others only if it is still as it was listed.
	Kept []string
}

// Publisher changes the plain view, one key at a time and each atomically. A change is durable after
// the store's next Sync. Once fenced, it fails with fault.Unavailable.
//
// Each method is given what the plain key holds now, or nil if it is absent. An object store makes
// the change conditional on that, and fails with a conflict.
//
// A change that a dead predecessor made is visible before it is durable. Repeating it is cheap, and
// makes the next Sync cover it.
type Publisher interface {
	Publish(ctx context.Context, journalKey, plainKey string, now *Info) error
	// PublishUnshared is Publish that leaves no hard link between the two keys, so that it may take space.
	PublishUnshared(ctx context.Context, journalKey, plainKey string, now *Info) error
	// Reshare undoes [Store.Unshare]: it replaces a key of the journal by a hard link to a plain file with the
	// same bytes, which check must confirm. Where that would free no space for any key, the error matches
	// [errors.ErrUnsupported].
	Reshare(ctx context.Context, journalKey string, plain Info, check func() error) error
	// Unpublish removes a key, and the folders that this leaves empty.
	Unpublish(ctx context.Context, plainKey string, now *Info) error
	// Write stores a key whatever it holds, and leaves no copy in the journal. It is for a store that has no
	// versions. A key that is visible has all of its data, also after a power cut.
	Write(ctx context.Context, plainKey string, data io.WriterTo) error
	// Retain makes the next Sync cover a key that a dead predecessor wrote.
	Retain(plainKey string)
	// Record is [Store.Replace] for a key of the journal that later owners write too, so that a publisher that
	// is paused in the call cannot undo what they wrote. was describes the key as the caller saw it while it
	// was not fenced, or is nil if the key was absent. The result is the next call's was. An object store
	// fails a fenced publisher only if the key has changed since.
	Record(ctx context.Context, journalKey string, data []byte, was *Info) (*Info, error)
	// Erase is [Store.Delete] for such a key, as the caller saw it while it was not fenced.
	Erase(ctx context.Context, was Info) error
}

// Access says who may read a file of the journal.
type Access int

const (
	// Readers are all who may read the plain view.
	Readers Access = iota
	// Writers are only those who may write it. An object store leaves that to the bucket's policy.
	Writers
)

// Traits are what callers must know about a kind of storage.
type Traits struct {
	// Medium chooses the strategy for the plain view. Other callers ask for the trait that they depend on.
	Medium Medium
	// LogFolder is where all hosts can find the log, or "" if the storage cannot append to a file.
	LogFolder string
	// SharesFiles says that a file of the journal may be a plain file too, which other tools can overwrite.
	SharesFiles bool
	// CachesNames says that other hosts go on reading a replaced plain file for as long as it has a name
	// in the journal, as on NFS. So that name must be unshared before the plain key changes.
	CachesNames bool
	// IgnoresCase says that two keys are one file if [FoldCase] makes them equal.
	IgnoresCase bool
	// SlowRequests says that a request takes so long that fewer, larger and concurrent ones pay off.
	SlowRequests bool
	// WeakConditions says that a request which a fenced publisher has sent can land late although its
	// condition is false: a delete whatever the key holds, and a put if the key is absent. MinIO is
	// such a service. The trait is known after Init.
	WeakConditions bool
	// Parallel is how many requests should be under way at once.
	Parallel int
}

// Medium is a kind of storage.
type Medium int

// The media.
const (
	InFolder Medium = iota
	InBucket
)
