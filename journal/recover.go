package journal

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// salvagedSuffix marks segments that were given up. They are kept for whoever wants to look.
const salvagedSuffix = ".salvaged"

// recover replays the log, seals it with a new segment that names its end, and deletes what is spent.
func (j *Journal) recover(ctx context.Context) error {
	entries, err := j.options.FS.ReadDir(j.options.Dir)
	if err != nil {
		return err
	}
	var found []uint64
	for _, entry := range entries {
		if id, ok := parseSegmentName(entry.Name()); ok {
			found = append(found, id)
		}
	}
	if len(found) > 0 && found[len(found)-1] >= j.options.Epoch<<32+countSpread {
		return cmp.Or(j.checkFence(), fault.Damaged.Errorf("%s is from a later owner than the journal records: restore its owner folder",
			j.files.name(found[len(found)-1])))
	}
	checkpoint := j.tip.Load().base.Checkpoint
	chain, chainErr := j.chain(found, checkpoint.GetNext().GetId())
	// A log that began afresh after the checkpoint follows one that was left without a job to keep.
	if chainErr != nil || len(chain) > 0 && chain[0].id == checkpoint.GetNext().GetId() {
		if err := j.replayPinned(ctx, checkpoint); err != nil {
			return err
		}
	}
	pinned := len(j.closed)
	if chainErr != nil && !j.salvages(chainErr) {
		return chainErr
	}
	damaged, err := j.replayChain(ctx, chain)
	if err != nil {
		return err
	}
	// Starts without writes would pile up empty segments. The checkpoint's own must stay.
	for len(j.closed) > pinned+1 && j.closed[len(j.closed)-1].Size == headerSize {
		j.closed = j.closed[:len(j.closed)-1]
	}
	header := segmentHeader{id: j.options.Epoch<<32 + countSpread + rand.Uint64N(countSpread)}
	if len(j.closed) > pinned {
		header.previous = j.closed[len(j.closed)-1]
	}
	tip := *j.tip.Load()
	if tip.segment, err = createSegment(j.options, header); err != nil {
		return err
	}
	tip.end, tip.earlier = headerSize, totalSize(j.closed)
	j.tip.Store(&tip)
	for id := range j.partials {
		j.dropPartial(id)
	}
	// A successor's chain may run through what this one leaves out.
	if err := j.checkFence(); err != nil {
		return err
	}
	j.tidy(entries, damaged || chainErr != nil)
	return nil
}

func totalSize(segments []*stored.SegmentRef) (size int64) {
	for _, segment := range segments {
		size += segment.Size
	}
	return size
}

func (j *Journal) salvages(err error) bool {
	salvage := j.options.Salvage && errors.Is(err, fault.Damaged)
	if salvage {
		slog.Warn("giving up part of the log", "cause", err)
		j.abandoned += worthReclaiming // so that a version follows whose checkpoint does not name the damage
	}
	return salvage
}

// tidy removes the segments that are not part of the log: spent ones, and those of replaced owners.
func (j *Journal) tidy(entries []os.DirEntry, salvaged bool) {
	needed := map[uint64]bool{}
	for _, segment := range j.closed {
		needed[segment.Id] = true
	}
	for _, entry := range entries {
		name := filepath.Join(j.options.Dir, entry.Name())
		switch id, ok := parseSegmentName(strings.TrimSuffix(entry.Name(), newSuffix)); {
		case !ok || needed[id] || id>>32 >= j.options.Epoch:
		case salvaged:
			_ = j.options.FS.Rename(name, name+salvagedSuffix)
		default:
			_ = j.options.FS.Remove(name)
		}
	}
}

// link is a segment of the chain. Its size is known once a later one names it.
type link struct {
	segmentHeader
	size int64
}

// chain follows the segments back from the newest to the checkpoint's, and returns them oldest first.
// That leaves out whatever an owner wrote after it was replaced. With damage, it returns the longest
// chain that ends before it.
func (j *Journal) chain(found []uint64, first uint64) ([]link, error) {
	if len(found) == 0 || found[len(found)-1] < first {
		if j.options.MayBeEmpty {
			return nil, nil
		}
		_, err := j.files.readHeader(first)
		return nil, err
	}
	var chain []link
	for next := (&stored.SegmentRef{Id: found[len(found)-1]}); next.Id >= max(first, 1); {
		header, err := j.files.readHeader(next.Id)
		if err != nil {
			before, _ := slices.BinarySearch(found, next.Id)
			chain, _ = j.chain(found[:before], first)
			return chain, err
		}
		chain, next = append(chain, link{header, next.Size}), header.previous
	}
	slices.Reverse(chain)
	return chain, nil
}

// replayPinned rebuilds the jobs and partial writes that were open at the checkpoint.
func (j *Journal) replayPinned(ctx context.Context, checkpoint *stored.Checkpoint) error {
	for _, segment := range checkpoint.GetPinned() {
		_, err := j.replay(ctx, link{segmentHeader{id: segment.Id}, segment.Size}, func(record *stored.Record) bool {
			record.Session = nil // the version has newer
			return slices.Contains(checkpoint.Open, record.Job) || slices.Contains(checkpoint.Open, record.Partial)
		})
		if err != nil {
			if !j.salvages(err) {
				return err
			}
			for _, open := range j.jobs {
				j.endObjects(0, false, open.writes...)
			}
			clear(j.jobs)
			for id := range j.partials {
				j.dropPartial(id)
			}
			j.closed = nil
			return nil
		}
		j.closed = append(j.closed, segment)
	}
	return nil
}

func (j *Journal) replayChain(ctx context.Context, chain []link) (damaged bool, _ error) {
	for _, segment := range chain {
		end, err := j.replay(ctx, segment, func(*stored.Record) bool { return true })
		if damaged = err != nil; damaged && !j.salvages(err) {
			return false, err
		}
		if segment.size == 0 && end > segment.synced {
			if err := j.resync(segment, end); err != nil {
				return false, err
			}
		}
		if j.closed = append(j.closed, &stored.SegmentRef{Id: segment.id, Size: end}); damaged {
			return true, nil //nolint:nilerr // the damage is being salvaged
		}
	}
	return false, nil
}

// replay applies the wanted frames of a segment, and returns where the good ones end.
func (j *Journal) replay(ctx context.Context, segment link, wanted func(*stored.Record) bool) (int64, error) {
	at, known, limit := place{segment.id, headerSize}, segment.size, segment.size
	if segment.size == 0 {
		info, err := j.options.FS.Stat(j.files.name(segment.id))
		if err != nil {
			return at.offset, err
		}
		known, limit = segment.synced, max(info.Size(), segment.synced)
	}
	for at.offset < limit && ctx.Err() == nil {
		inTail := at.offset >= known
		f, err := j.files.readFrame(at, limit, inTail || j.options.Salvage)
		if inTail && errors.Is(err, fault.Damaged) {
			break // a torn tail was never acknowledged
		}
		if err == nil && wanted(f.record) {
			next := *j.tip.Load()
			if err = j.documents.complete(f); err == nil && j.options.Salvage && f.record.Action != nil {
				err = j.checkObjects(ctx, slices.Concat(j.partials[f.record.Partial].objectsSoFar(), objectsOf(f.record.Steps, 0))...)
			}
			if err == nil {
				err = j.apply(&next, f)
			}
			if err == nil {
				j.tip.Store(&next)
			}
		}
		if err != nil {
			return at.offset, err
		}
		at.offset = f.end
	}
	return at.offset, ctx.Err()
}

// resync makes a segment's tail durable. It writes it again, because after a failed fsync the kernel
// still shows pages that it will never write.
func (j *Journal) resync(segment link, end int64) error {
	file, err := j.options.FS.OpenFile(j.files.name(segment.id), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	tail := io.NewSectionReader(file, segment.synced, end-segment.synced)
	if _, err := io.CopyBuffer(io.NewOffsetWriter(file, segment.synced), tail, make([]byte, 1<<20)); err != nil {
		return err
	}
	return file.SyncData()
}
