package storage

import (
	"sync/atomic"
	"time"
)

// A tool that overwrites a plain file in place must change its stamp, even if it does so within one tick
// of the file system's clock. So a new object is backdated. On NFS that takes two more requests for each, so
// where the server's ticks are short, the publisher makes sure instead that the clock has moved on.
const (
	backdate    = 2 * time.Second
	longestTick = 20 * time.Millisecond
)

// stamper chooses the times of new objects.
type stamper struct {
	keepsTimes atomic.Bool
	// newest is the latest time of any new object, and passed the latest that the clock is known to be past.
	newest, passed atomic.Int64
}

func (s *folderStore) chooseStamps() {
	if s.traits.CachesNames {
		root, err := s.fs.Stat(s.journal.root)
		s.stamps.keepsTimes.Store(err == nil && root.ModTime().Nanosecond() != 0)
	}
}

// next returns the time for a new object, or the zero time to leave it as written.
func (s *stamper) next() time.Time {
	if s.keepsTimes.Load() {
		return time.Time{}
	}
	return time.Now().Add(-backdate)
}

func (s *stamper) note(modified time.Time) {
	for old := s.newest.Load(); s.keepsTimes.Load() && old < modified.UnixNano(); old = s.newest.Load() {
		s.newest.CompareAndSwap(old, modified.UnixNano())
	}
}

// awaitLaterTime returns once the server's clock is past the time of every new object. It reads that clock
// from a folder that has just changed.
func (s *folderStore) awaitLaterTime(changed string) {
	newest := s.stamps.newest.Load()
	if newest <= s.stamps.passed.Load() {
		return
	}
	if folder, err := s.fs.Stat(changed); err != nil || folder.ModTime().UnixNano() <= newest {
		time.Sleep(longestTick)
	}
	s.stamps.passed.Store(newest)
}
