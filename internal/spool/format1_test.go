package spool_test

import (
	"bytes"
	"crypto/rand"
	"fmt"
	random "math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/internal/base/checksum"
	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/simbucket"
	"github.com/zarrjournal/zarrjournal/storage/vfs/simfs"
	"github.com/zarrjournal/zarrjournal/view/catalog"
)

// spoolInFormat1 does what a spooler of format 1 does to store spool number n.
func (s *site) spoolInFormat1(n int, at int64, value byte) error {
	ctx, store := s.Context(), s.open()
	head, err := (&task{store: store}).Head(ctx)
	require.NoError(s, err)
	metadata, err := catalog.Load(ctx, head)
	require.NoError(s, err)
	var tiles journal.Tiles
	require.NoError(s, journal.Framer{Editor: metadata.Edit(1, nil)}.Tile(putRequest(at, value), &tiles))
	frame, _, err := tiles.File(&stored.Record{Steps: tiles.Steps})
	require.NoError(s, err)
	name := fmt.Sprint(rand.Text(), "-", time.Now().Unix())
	ticket, err := proto.Marshal(&stored.Spool{Files: []string{name}, WriteFrames: []uint32{1}})
	require.NoError(s, err)
	if _, err := store.Put(ctx, "inbox/frames/"+name, frame); err != nil {
		return err
	}
	require.NoError(s, store.Sync(ctx))
	return store.Create(ctx, fmt.Sprintf("inbox/%d/ticket", n), checksum.Seal(ticket), storage.Readers)
}

// withFormat1Inbox leaves a spool that is merged, one that waits in the log, a rejected one, and two that no owner has seen.
func (s *site) withFormat1Inbox() {
	ctx, store := s.Context(), s.open()
	for n := 1; n <= 5; n++ {
		if n == 3 {
			require.NoError(s, store.Replace(ctx, "inbox/rejected/3", []byte("it did not fit"), storage.Readers))
			s.leave()
		}
		require.NoError(s, s.spoolInFormat1(n, int64(min(n, 4)), byte(n)))
		switch n {
		case 1:
			require.NoError(s, s.compact())
		case 2:
			require.NoError(s, s.owner().Ingest(ctx))
		}
	}
	require.NoError(s, store.Replace(ctx, "format", []byte("zarrjournal format 1\n"), storage.Readers))
	require.NoError(s, store.Sync(ctx))
}

func (s *site) checkFormat1Inbox() {
	s.owner()
	s.task().mustPut(0, 9)
	require.ErrorContains(s, s.compact(), "spool 3: it did not fit")
	require.Equal(s, []byte{9, 1, 2, 0, 5}, s.read()[:5])
}

func TestAFormat1InboxIsTakenWhole(t *testing.T) {
	eachMedium(t, "", func(s *site) {
		s.withFormat1Inbox()
		s.checkFormat1Inbox()
		_, err := s.owner().Collect(s.Context(), &api.CollectRequest{})
		require.NoError(s, err)
		require.Len(s, s.files("frames"), 1, "the rejected one is kept")
		_, err = s.owner().Compact(s.Context(), &api.CompactRequest{Resolution: api.CompactRequest_RESOLUTION_KEEP_EDITS}, nil)
		require.NoError(s, err)
		_, err = s.owner().Collect(s.Context(), &api.CollectRequest{})
		require.NoError(s, err)

		// A spooler of format 1 is still running.
		if s.bucket == nil {
			assert.Equal(s, []string{"inbox/frames"}, s.files("frames"))
			assert.Empty(s, s.files("ticket"))
			assert.Error(s, s.spoolInFormat1(1, 0, 6))
			return
		}
		s.leave()
		require.NoError(s, s.spoolInFormat1(6, 0, 6))
		assert.EqualValues(s, 6, s.read()[0])
	})
}

func TestTheFirstOwnerOfAFormat1InboxMayStopAtAnyStep(t *testing.T) {
	eachMedium(t, "", func(s *site) {
		s.withFormat1Inbox()
		var mu sync.Mutex
		var crashes []*site
		rng := random.New(random.NewPCG(1, 2))
		crash := func(mutates bool) error {
			mu.Lock()
			defer mu.Unlock()
			if mutates {
				after := &site{T: s.T, disk: s.disk.Crash(rng), forces: true}
				if crashes = append(crashes, after); s.bucket != nil {
					after.bucket = s.bucket.Snapshot()
				}
			}
			return nil
		}
		s.watch = func(disk *simfs.FS, bucket *simbucket.Bucket) {
			disk.SetHook(func(op simfs.Op) error { return crash(op.Kind.Mutates()) })
			if bucket != nil {
				bucket.SetHook(func(request simbucket.Request) error { return crash(request.Kind.Mutates()) })
			}
		}
		require.Error(s, s.compact())
		s.leave()
		require.Greater(s, len(crashes), 20)
		for _, after := range crashes {
			after.checkFormat1Inbox()
			after.leave()
		}
	})
}

func TestAMissingTicketOfFormat1HidesNoOther(t *testing.T) {
	eachMedium(t, "", func(s *site) {
		s.leave()
		for n := 1; n <= 6; n++ {
			require.NoError(s, s.spoolInFormat1(n, int64(n-1), 1))
		}
		s.remove("inbox/2/ticket")
		require.ErrorContains(s, s.compact(), "inbox/2/ticket is missing")
		assert.Equal(s, bytes.Repeat([]byte{1}, 4), s.read()[2:6])
	})
}

func TestMigratingAFolderClosesItToSpoolersOfFormat1(t *testing.T) {
	s := newSite(t, false)
	head := proto.CloneOf(s.owner().Head().Manifest)
	s.leave()
	head.JournalStamp = "only format 1 has one"
	record, err := proto.Marshal(head)
	require.NoError(t, err)
	require.NoError(t, s.open().Replace(t.Context(), fmt.Sprintf("manifests/%d/record", head.Version), checksum.Seal(record), storage.Readers))
	s.owner()
	assert.Error(t, s.spoolInFormat1(1, 0, 1))
}
