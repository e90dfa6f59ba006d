// Package storagetest checks that a back end keeps the contract of package storage.
package storagetest

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Subject is a store under test.
type Subject struct {
	storage.Store
	*testing.T
}

// Run runs the suite. open returns a store at a new location, before its Init.
func Run(t *testing.T, open func(t *testing.T) storage.Store) {
	for name, test := range map[string]func(Subject){
		"absent keys": absentKeys, "bad keys": badKeys, "put and read": putAndRead, "one creator wins": oneCreatorWins,
		"replace and delete": replaceAndDelete, "list order": listOrder, "publish": publish, "keep": keep,
		"open file is pinned": openFileIsPinned, "fence": fence, "remove journal": removeJournal, "canceled": canceled,
		"inner journal": innerJournal, "write": write, "record": record,
	} {
		t.Run(name, func(t *testing.T) { test(Start(t, open(t))) })
	}
}

// Start initialises a store for one test.
func Start(t *testing.T, store storage.Store) Subject {
	t.Cleanup(func() { assert.NoError(t, store.Close()) })
	require.NoError(t, store.Init(t.Context()))
	return Subject{store, t}
}

// MustPut puts text under a new key of the journal.
func (s Subject) MustPut(text string) storage.Info {
	info, err := s.Put(s.Context(), fmt.Sprintf("chunks/%x/%x", rand.N(4), rand.Uint64()), strings.NewReader(text))
	require.NoError(s, err)
	return info
}

// MustStage returns a new publisher.
func (s Subject) MustStage(name string) storage.Publisher {
	publisher, err := s.Stage(s.Context(), name)
	require.NoError(s, err)
	return publisher
}

// MustPublish stores text under a plain key, in the place of now.
func (s Subject) MustPublish(publisher storage.Publisher, key, text string, now *storage.Info) storage.Info {
	require.NoError(s, publisher.Publish(s.Context(), s.MustPut(text).Key, key, now))
	info, err := s.Plain().Stat(s.Context(), key)
	require.NoError(s, err)
	return info
}

// Text returns what a key holds.
func (s Subject) Text(area storage.Area, key string) string {
	data, err := area.ReadAll(s.Context(), key)
	require.NoError(s, err)
	return string(data)
}

// Keys returns the keys below a folder.
func (s Subject) Keys(area storage.Area, folder string) (keys []string) {
	for info, err := range area.List(s.Context(), folder) {
		require.NoError(s, err)
		keys = append(keys, info.Key)
	}
	return keys
}

func (s Subject) children(area storage.Area, folder string) []string {
	names, err := area.Children(s.Context(), folder)
	require.NoError(s, err)
	return names
}

// ReadErrors returns the error of each way to read a key.
func ReadErrors(ctx context.Context, area storage.Area, key string) []error {
	_, openErr := area.Open(ctx, key)
	_, readErr := area.ReadAll(ctx, key)
	_, statErr := area.Stat(ctx, key)
	return []error{openErr, readErr, statErr}
}

func absentKeys(s Subject) {
	s.MustPublish(s.MustStage("1"), "a/b", "x", nil)
	for _, key := range []string{"none", "a", "a/none", "a/b/below", "no/such/folder"} {
		for _, err := range ReadErrors(s.Context(), s.Plain(), key) {
			assert.ErrorIs(s, err, fs.ErrNotExist, key)
		}
	}
	for _, folder := range []string{"none", "a/b"} {
		assert.Empty(s, s.Keys(s.Plain(), folder))
		assert.Empty(s, s.children(s.Plain(), folder))
	}
	assert.NoError(s, s.Delete(s.Context(), "no/such/key"))
}

func write(s Subject) {
	ctx, publisher := s.Context(), s.MustStage("1")
	for _, text := range append(slices.Repeat([]string{"first"}, 20), "second") {
		require.NoError(s, publisher.Write(ctx, "a/b/c", strings.NewReader(text)))
		assert.Equal(s, text, s.Text(s.Plain(), "a/b/c"))
	}
	assert.ErrorIs(s, publisher.Write(ctx, "../x", strings.NewReader("x")), fault.Invalid)
	require.NoError(s, s.Fence(ctx, "1"))
	assert.ErrorIs(s, publisher.Write(ctx, "a/b/c", strings.NewReader("late")), fault.Unavailable)
	assert.Equal(s, "second", s.Text(s.Plain(), "a/b/c"))
	assert.Empty(s, s.Keys(s.Journal(), ""))
}

func badKeys(s Subject) {
	ctx, publisher := s.Context(), s.MustStage("1")
	good, plain := s.MustPut("x"), s.MustPublish(publisher, "good", "x", nil)
	for _, key := range []string{"", "/a", "a/", "a//b", ".", "..", "../x", "a/../../x", "a\x00", `a\b`, "\xff", strings.Repeat("n", 256), strings.Repeat("n/", 512) + "n"} {
		_, putErr := s.Put(ctx, key, strings.NewReader("x"))
		_, linkErr := s.Link(ctx, plain, key)
		_, unshareErr := s.Unshare(ctx, key)
		_, stageErr := s.Stage(ctx, key)
		errs := append(ReadErrors(ctx, s.Plain(), key), putErr, linkErr, unshareErr, stageErr, s.Fence(ctx, key),
			s.Create(ctx, key, nil, storage.Readers), s.Replace(ctx, key, nil, storage.Readers), s.Delete(ctx, key),
			s.Keep(ctx, plain, key), s.Keep(ctx, storage.Info{Key: key}, "kept/1"), publisher.Unpublish(ctx, key, nil),
			publisher.Publish(ctx, good.Key, key, nil), publisher.Publish(ctx, key, "other", nil))
		for i, err := range errs {
			assert.ErrorIs(s, err, fault.Invalid, "call %d with %q", i, key)
		}
	}
	_, err := s.Plain().Children(ctx, "..")
	assert.ErrorIs(s, err, fault.Invalid)
	for _, err = range s.Journal().List(ctx, "../") {
		assert.Error(s, err)
	}
	assert.ErrorIs(s, err, fault.Invalid)
}

func putAndRead(s Subject) {
	for _, size := range []int{0, 1, 300_000} {
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		info := s.MustPut(string(data))
		require.NoError(s, s.Sync(s.Context()))
		assert.EqualValues(s, size, info.Size)
		assert.NotEmpty(s, info.Stamp)
		assert.True(s, string(data) == s.Text(s.Journal(), info.Key))
		stat, err := s.Journal().Stat(s.Context(), info.Key)
		require.NoError(s, err)
		assert.Equal(s, info, stat)

		file, err := s.Journal().Open(s.Context(), info.Key)
		require.NoError(s, err)
		assert.Equal(s, info, file.Info())
		for _, offset := range []int{size / 2, 0, max(0, size-10), size, size + 5} {
			got, want := make([]byte, 100), make([]byte, 100)
			n, err := file.ReadAt(got, int64(offset))
			wantN, wantErr := bytes.NewReader(data).ReadAt(want, int64(offset))
			assert.Equal(s, wantErr, err)
			assert.Equal(s, want[:wantN], got[:n])
		}
		assert.NoError(s, file.Close())
	}
	_, err := s.Put(s.Context(), "failed/put", failingSource{})
	assert.ErrorIs(s, err, io.ErrClosedPipe)
	assert.Empty(s, s.Keys(s.Journal(), "failed"))
}

type failingSource struct{}

func (failingSource) WriteTo(w io.Writer) (int64, error) {
	n, _ := w.Write([]byte("half"))
	return int64(n), io.ErrClosedPipe
}

func oneCreatorWins(s Subject) {
	var racers sync.WaitGroup
	errs := make([]error, 8)
	for i := range errs {
		racers.Go(func() { errs[i] = s.Create(s.Context(), "manifests/1/manifest", fmt.Append(nil, i), storage.Readers) })
	}
	racers.Wait()
	winner := s.Text(s.Journal(), "manifests/1/manifest")
	for i, err := range errs {
		if fmt.Sprint(i) == winner {
			assert.NoError(s, err)
		} else {
			assert.ErrorIs(s, err, fs.ErrExist)
		}
	}
	assert.NoError(s, s.Create(s.Context(), "manifests/1/manifest", []byte(winner), storage.Readers), "a resend is no conflict")
	assert.Equal(s, []string{"1/"}, s.children(s.Journal(), "manifests"))
}

func replaceAndDelete(s Subject) {
	for _, key := range []string{"published", "tags/a/b"} {
		for _, text := range []string{"first", "second"} {
			require.NoError(s, s.Replace(s.Context(), key, []byte(text), storage.Writers))
			assert.Equal(s, text, s.Text(s.Journal(), key))
		}
		require.NoError(s, s.Delete(s.Context(), key))
		_, err := s.Journal().Stat(s.Context(), key)
		assert.ErrorIs(s, err, fs.ErrNotExist)
	}
	assert.Empty(s, s.Keys(s.Journal(), "tags"))
	assert.NoError(s, s.Sync(s.Context()))
}

func listOrder(s Subject) {
	keys := []string{".zattrs", "50% #1?+&/0", "A", "__0x41__", "a-b/c", "a.b", "a/b", "a/c/d", "a0", "größer"}
	publisher := s.MustStage("1")
	infos := map[string]storage.Info{}
	for _, i := range rand.Perm(len(keys)) {
		infos[keys[i]] = s.MustPublish(publisher, keys[i], keys[i], nil)
	}
	assert.Equal(s, keys, s.Keys(s.Plain(), ""))
	assert.Equal(s, []string{"a/b", "a/c/d"}, s.Keys(s.Plain(), "a"))
	assert.Equal(s, []string{"b", "c/"}, s.children(s.Plain(), "a/"))
	assert.Equal(s, []string{".zattrs", "50% #1?+&/", "A", "__0x41__", "a-b/", "a.b", "a/", "a0", "größer"}, s.children(s.Plain(), ""))
	for info, err := range s.Plain().List(s.Context(), "") {
		require.NoError(s, err)
		assert.True(s, infos[info.Key].Matches(info.Size, info.Stamp), "a listed stamp is one that Stat shows")
		confirmed, err := storage.Confirm(s.Context(), s.Plain(), info, info.Size, infos[info.Key].Stamp)
		require.NoError(s, err)
		assert.Equal(s, infos[info.Key], confirmed)
		assert.Equal(s, info.Key, s.Text(s.Plain(), info.Key))
		require.NoError(s, s.Keep(s.Context(), info, "kept/"+info.Key))
		if info.Key == "a0" {
			break
		}
	}
}

func publish(s Subject) {
	ctx, publisher := s.Context(), s.MustStage("1")
	old := s.MustPublish(publisher, "u/c/0/0", "old", nil)
	next := s.MustPut("newer")
	for range 2 { // the second is a resend
		require.NoError(s, publisher.Publish(ctx, next.Key, old.Key, &old))
	}
	now, err := s.Plain().Stat(ctx, old.Key)
	require.NoError(s, err)
	assert.Equal(s, storage.Info{Key: old.Key, Size: next.Size, Stamp: next.Stamp, Alias: now.Alias}, now)
	require.NoError(s, publisher.Publish(ctx, next.Key, old.Key, &now))
	assert.Error(s, publisher.Publish(ctx, "chunks/none", old.Key, &now))
	assert.Equal(s, "newer", s.Text(s.Plain(), old.Key))
	assert.Equal(s, "newer", s.Text(s.Journal(), next.Key))

	for range 2 {
		require.NoError(s, publisher.Unpublish(ctx, old.Key, &now))
	}
	require.NoError(s, publisher.Unpublish(ctx, old.Key, nil))
	require.NoError(s, s.Sync(ctx))
	assert.Empty(s, s.Keys(s.Plain(), ""))
	assert.Empty(s, s.children(s.Plain(), ""), "an emptied folder is gone")
	assert.Equal(s, "newer", s.Text(s.Journal(), next.Key))
}

func keep(s Subject) {
	ctx, publisher := s.Context(), s.MustStage("1")
	old := s.MustPublish(publisher, "c/0", "old", nil)
	require.NoError(s, s.Keep(ctx, old, "kept/1"))
	linked, err := s.Link(ctx, old, "kept/2")
	require.NoError(s, err)
	_, err = s.Unshare(ctx, "kept/1")
	require.NoError(s, err)
	now := s.MustPublish(publisher, "c/0", "newer", &old)

	kept, err := s.Journal().Stat(ctx, "kept/1")
	require.NoError(s, err)
	assert.Equal(s, old.Stamp, kept.Stamp)
	assert.Equal(s, "old", s.Text(s.Journal(), "kept/1"))
	assert.ErrorIs(s, s.Keep(ctx, old, "kept/3"), fault.Conflict)
	require.NoError(s, publisher.Unpublish(ctx, "c/0", &now))
	assert.ErrorIs(s, s.Keep(ctx, now, "kept/4"), fault.Conflict)
	want := []string{"kept/1"}
	if linked {
		want = append(want, "kept/2")
	}
	assert.Equal(s, want, s.Keys(s.Journal(), "kept"))
}

func openFileIsPinned(s Subject) {
	publisher := s.MustStage("1")
	old := s.MustPublish(publisher, "c", strings.Repeat("o", 3<<20), nil)
	file, err := s.Plain().Open(s.Context(), "c")
	require.NoError(s, err)
	defer file.Close()
	s.MustPublish(publisher, "c", strings.Repeat("n", 3<<20), &old)
	got := make([]byte, 3)
	if _, err := file.ReadAt(got, 2<<20); err == nil {
		assert.Equal(s, "ooo", string(got))
	} else {
		assert.ErrorIs(s, err, fault.Conflict)
		assert.NotErrorIs(s, err, fs.ErrNotExist)
	}
}

func fence(s Subject) {
	ctx, first, second := s.Context(), s.MustStage("1-a"), s.MustStage("2-b")
	old := s.MustPublish(first, "c", "old", nil)
	for range 2 {
		require.NoError(s, s.Fence(ctx, "1-a"))
	}
	assert.ErrorIs(s, first.Publish(ctx, s.MustPut("late").Key, "c", &old), fault.Unavailable)
	assert.ErrorIs(s, first.Publish(ctx, s.MustPut("late").Key, "new/c", nil), fault.Unavailable)
	assert.ErrorIs(s, first.Unpublish(ctx, "c", &old), fault.Unavailable)
	assert.Equal(s, []string{"c"}, s.children(s.Plain(), ""))
	assert.Equal(s, "old", s.Text(s.Plain(), "c"))
	stages, err := s.Stages(ctx)
	require.NoError(s, err)
	assert.Equal(s, []string{"2-b"}, stages)
	s.MustPublish(second, "c", "newer", &old)
}

func record(s Subject) {
	ctx, first, second := s.Context(), s.MustStage("1-a"), s.MustStage("2-b")
	for _, key := range []string{"published", "tags/a"} {
		old, err := first.Record(ctx, key, []byte("1"), nil)
		require.NoError(s, err)
		// What is not as the caller saw it holds back only a fenced publisher.
		for _, text := range []string{"2", "3"} {
			_, err = first.Record(ctx, key, []byte(text), old)
			require.NoError(s, err)
			assert.Equal(s, text, s.Text(s.Journal(), key))
		}
		now, err := s.Journal().Stat(ctx, key)
		require.NoError(s, err)
		for range 2 { // the second is a resend
			require.NoError(s, first.Erase(ctx, now))
		}
		assert.NotContains(s, s.Keys(s.Journal(), ""), key)
		_, err = first.Record(ctx, key, []byte("4"), old)
		require.NoError(s, err)
	}
	seen, err := first.Record(ctx, "published", []byte("5"), nil)
	require.NoError(s, err)
	require.NoError(s, s.Fence(ctx, "1-a"))
	_, err = second.Record(ctx, "published", []byte("6"), seen)
	require.NoError(s, err)
	for _, was := range []*storage.Info{seen, nil} {
		_, err = first.Record(ctx, "published", []byte("late"), was)
		assert.ErrorIs(s, err, fault.Unavailable)
	}
	assert.ErrorIs(s, first.Erase(ctx, *seen), fault.Unavailable)
	assert.Equal(s, "6", s.Text(s.Journal(), "published"))
}

func removeJournal(s Subject) {
	s.MustPublish(s.MustStage("1"), "c", "kept", nil)
	for range 2 {
		require.NoError(s, s.RemoveJournal(s.Context(), storage.Removal{}))
	}
	assert.Empty(s, s.Keys(s.Journal(), ""))
	assert.Empty(s, s.children(s.Journal(), ""))
	assert.Equal(s, "kept", s.Text(s.Plain(), "c"))
	require.NoError(s, s.Init(s.Context()))
	s.MustPut("again")
}

func innerJournal(s Subject) {
	ctx, publisher := s.Context(), s.MustStage("1")
	data := []string{"g/u/0", "notes.journal/0", "notes.journal/zarr.json"}
	for _, key := range data {
		s.MustPublish(publisher, key, "data", nil)
	}
	// The key that makes a folder a journal comes last here, since nothing in it can be published afterwards.
	const token = "g/u.journal/owner/1/record"
	old := s.MustPublish(publisher, token, "token", nil)
	require.NoError(s, publisher.Publish(ctx, s.MustPut("zarrjournal format 1\n").Key, "g/u.journal/"+storage.FormatKey, nil))

	assert.Equal(s, data, s.Keys(s.Plain(), ""))
	assert.Empty(s, s.Keys(s.Plain(), "g/u.journal/owner"))
	assert.Equal(s, []string{"u/"}, s.children(s.Plain(), "g"))
	for _, err := range ReadErrors(ctx, s.Plain(), token) {
		assert.ErrorIs(s, err, fs.ErrNotExist)
	}
	// An old version may have taken the journal for data. Restoring it, or leaving it, must change nothing there.
	require.NoError(s, publisher.Publish(ctx, s.MustPut("an older token").Key, token, &old))
	require.NoError(s, publisher.Unpublish(ctx, token, &old))
	require.NoError(s, s.Keep(ctx, old, "kept/1"))
	assert.Equal(s, "token", s.Text(s.Journal(), "kept/1"))
}

func canceled(s Subject) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	_, err := s.Put(ctx, "chunks/a", strings.NewReader("x"))
	for _, err := range append(ReadErrors(ctx, s.Plain(), "none"), err) {
		assert.ErrorIs(s, err, context.Canceled)
		assert.NotErrorIs(s, err, fs.ErrNotExist)
	}
}
