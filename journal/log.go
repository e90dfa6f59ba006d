package journal

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

const (
	// DefaultSegmentSize is the size past which a segment is closed.
	DefaultSegmentSize = 64 << 20
	// Up to this size, copying a payload behind its record is cheaper than a second system call.
	smallPayload = 32 << 10
	newSuffix    = ".new"

	// An owner's segments count from a random number, so that one who was paused while the store was removed and made
	// again names none of the new journal's. The count is below this for a first version's segment, and else above it.
	countSpread = 1 << 29

	// After a run of small syncs, zeros are written ahead of the frames. A sync then has no block
	// to allocate and no size to record, which halves its time.
	smallSync     = 256 << 10
	runOfSyncs    = 8
	maxZerosAhead = 1 << 20
)

var zeros [64 << 10]byte

// activeSegment is the one being appended to.
type activeSegment struct {
	id     uint64
	file   vfs.File
	buffer []byte // for appending
	zeroed int64  // where the zeros end

	// These are the syncer's.
	syncs      int64
	synced     int64
	smallSyncs atomic.Int64 // in a row
}

// Begin starts an empty log for a store's first version, and returns that version's checkpoint.
func Begin(options Options) (*stored.Checkpoint, error) {
	segment, err := createSegment(options, segmentHeader{id: options.Epoch<<32 + rand.Uint64N(countSpread)})
	if err != nil {
		return nil, err
	}
	return &stored.Checkpoint{Next: &stored.SegmentRef{Id: segment.id}}, segment.file.Close()
}

// createSegment gives a segment its name only once its header is durable, so a bad header is always damage.
func createSegment(options Options, header segmentHeader) (*activeSegment, error) {
	name := filepath.Join(options.Dir, segmentName(header.id))
	file, err := options.FS.OpenFile(name+newSuffix, os.O_RDWR|os.O_CREATE|os.O_TRUNC, options.Mode)
	if err != nil {
		return nil, err
	}
	header.synced = headerSize
	if _, err = file.WriteAt(header.encode(), 0); err == nil {
		err = file.Sync()
	}
	if err == nil {
		err = options.Fence() // This shows that the file is in this owner's journal.
	}
	if err != nil {
		return nil, errors.Join(err, file.Close(), options.FS.Remove(name+newSuffix))
	}
	if err = options.FS.Rename(name+newSuffix, name); err == nil {
		err = options.FS.SyncDir(options.Dir)
	}
	if err != nil {
		// If the segment exists, recovery ignores whatever is appended to the one before it.
		return nil, fault.Unavailable.Errorf("%w", errors.Join(err, file.Close()))
	}
	return &activeSegment{id: header.id, file: file}, nil
}

// roll syncs and closes the active segment, and starts the next. The caller holds mu.
func (j *Journal) roll() error {
	tip := *j.tip.Load()
	if err := j.await(tip.records); err != nil {
		return err
	}
	previous := &stored.SegmentRef{Id: tip.segment.id, Size: tip.end}
	next, err := createSegment(j.options, segmentHeader{id: previous.Id + 1, previous: previous})
	if errors.Is(err, fault.Unavailable) {
		return j.fail(err)
	}
	if err != nil {
		return err
	}
	_ = tip.segment.file.Close() // it is synced
	j.closed = append(j.closed, previous)
	tip.segment, tip.end, tip.earlier = next, headerSize, tip.earlier+previous.Size
	j.tip.Store(&tip)
	return nil
}

// append writes a frame and applies it, and so makes a new tip. The caller holds mu. After an error
// other than fault.Unavailable the frame is not in the log, and the next one takes its place.
func (j *Journal) append(record *stored.Record, payload []byte) error {
	full := cmp.Or(j.options.SegmentSize, DefaultSegmentSize)
	if j.tip.Load().end >= full {
		if err := j.roll(); err != nil {
			return err
		}
	}
	next := *j.tip.Load()
	segment := next.segment
	f, head, err := encodeFrame(segment.buffer, place{segment.id, next.end}, j.documents.shorten(segment.id, record), len(payload))
	f.record = record
	if err != nil {
		return err
	}
	// The record goes last: once it is whole, so is the payload.
	if len(payload) <= smallPayload {
		head = append(head, payload...)
	} else {
		_, err = segment.file.WriteAt(payload, f.payload)
	}
	if segment.buffer = head; err == nil {
		_, err = segment.file.WriteAt(head, f.offset)
	}
	if err != nil {
		if fault.KindOf(err) != fault.NoSpace {
			return j.fail(err) // it may have been written all the same
		}
		return fault.NoSpace.Errorf("the log's disk is full; free some space and write again: %w", err)
	}
	next.records, next.end = next.records+1, f.end
	if err := j.apply(&next, f); err != nil {
		return j.fail(err)
	}
	if err := segment.zeroAhead(f.end, full); err != nil {
		return j.fail(err)
	}
	j.tip.Store(&next)
	return nil
}

// zeroAhead at most doubles a segment whose frames have reached the end of its zeros.
func (s *activeSegment) zeroAhead(end, full int64) error {
	if end < s.zeroed || s.smallSyncs.Load() < runOfSyncs {
		return nil
	}
	s.zeroed = min(end+min(end, maxZerosAhead), full)
	for at := end; at < s.zeroed; at += int64(len(zeros)) {
		if _, err := s.file.WriteAt(zeros[:min(int64(len(zeros)), s.zeroed-at)], at); err != nil {
			if fault.KindOf(err) == fault.NoSpace {
				break // it only affects speed
			}
			return err
		}
	}
	return nil
}

// await returns once the first so many records are durable. Whoever finds no sync under way does one for all.
func (j *Journal) await(records uint64) error {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	for j.durable.records < records && j.failure == nil {
		if j.syncing {
			j.synced.Wait()
			continue
		}
		j.syncing = true
		j.syncMu.Unlock()
		tip := j.tip.Load()
		err := j.sync(tip)
		j.syncMu.Lock()
		if j.syncing = false; err == nil {
			j.durable = tip
		}
		j.synced.Broadcast()
	}
	return j.failure
}

func (j *Journal) sync(tip *state) error {
	segment, began := tip.segment, time.Now()
	if err := segment.file.SyncData(); err != nil {
		return j.fail(fmt.Errorf("syncing the log: %w", err))
	}
	if j.options.Synced != nil {
		j.options.Synced(time.Since(began))
	}
	if err := j.checkFence(); err != nil {
		return err
	}
	if segment.smallSyncs.Add(1); tip.end-segment.synced > smallSync {
		segment.smallSyncs.Store(0)
	}
	segment.synced = tip.end
	// The next sync makes this offset durable. It only serves to tell damage from a torn tail.
	segment.syncs++
	if _, err := segment.file.WriteAt(encodeSyncedOffset(tip.end), offsetSpacing*(1+segment.syncs%2)); err != nil {
		return j.fail(err)
	}
	return nil
}
