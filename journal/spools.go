package journal

import (
	"context"
	"io"
	"iter"
	"math"
	"net"
	"path"
	"slices"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// A spool is writes whose frames are files of the store, where they stay until they are merged. The log gets one
// record for it. Package spool decides which spools there are, and gives them rising numbers.
//
// Pieces name such a file as they do a segment, by an id: two flags, the low bits of the spool's number, and the
// file's place in the spool.
const (
	spooledBit    = 1 << 63
	format2Bit    = 1 << 62
	spoolFileBits = 22
	coverFile     = 1<<spoolFileBits - 1

	// MaxSpoolFiles is how many frames a spool can have besides its cover.
	MaxSpoolFiles = coverFile
	// Format1Frames is the folder of the frames of spools that have no cover.
	Format1Frames = "inbox/frames"
)

func isSpooled(id uint64) bool { return id&spooledBit != 0 }

// SpoolID is a spool's number. Those of format 1 are a series of their own.
type SpoolID struct {
	Number  uint64
	Format1 bool
}

func (id SpoolID) file(index int) uint64 {
	file := spooledBit | id.Number<<spoolFileBits&(format2Bit-1) | uint64(index)
	if !id.Format1 {
		file |= format2Bit
	}
	return file
}

func (id SpoolID) record() *stored.Record {
	if id.Format1 {
		return &stored.Record{Format1SpoolNumber: id.Number}
	}
	return &stored.Record{SpoolNumber: id.Number}
}

// SpoolsTaken has the last number that was taken in each series.
type SpoolsTaken struct{ Number, Format1Number uint64 }

func spoolsHeldBy(version *manifest.Snapshot) SpoolsTaken {
	return SpoolsTaken{version.Checkpoint.GetSpools(), version.Checkpoint.GetFormat1Spools()}
}

func (t SpoolsTaken) after(record *stored.Record) SpoolsTaken {
	return SpoolsTaken{max(t.Number, record.SpoolNumber), max(t.Format1Number, record.Format1SpoolNumber)}
}

// SpoolsTaken says which spools are in the log or in a version. They are durable after [Journal.Sync].
func (j *Journal) SpoolsTaken() SpoolsTaken { return j.tip.Load().spools }

// SpoolsSpent says which spools are in a version, and are read by no view.
func (j *Journal) SpoolsSpent() SpoolsTaken {
	j.syncMu.Lock()
	defer j.syncMu.Unlock()
	oldest := j.durable.base
	for view := range j.views {
		if view.Base.Version < oldest.Version {
			oldest = view.Base
		}
	}
	return spoolsHeldBy(oldest)
}

// Sync returns once every record is durable, and every successor will see it.
func (j *Journal) Sync() error {
	_, err := (&Pending{journal: j, records: j.Records()}).Wait()
	return err
}

// File returns a frame of the tiles as a file of a spool. The record's last steps must be the tiles'.
// head is all of the file before the payload.
func (t *Tiles) File(record *stored.Record) (file io.WriterTo, head []byte, err error) {
	_, head, err = encodeFrame(nil, place{}, record, len(t.payload()))
	return frameBytes{head, t.payload()}, head, err
}

// frameBytes can be written more than once, unlike [net.Buffers].
type frameBytes [2][]byte

func (f frameBytes) WriteTo(w io.Writer) (int64, error) {
	buffers := net.Buffers(f[:])
	return buffers.WriteTo(w)
}

// Spool is a spool whose records have been read, but none of its data.
type Spool struct {
	*stored.Spool
	id     SpoolID
	writes []*write
}

// isWhole reports whether a spool's writes have all its files.
func isWhole(spool *stored.Spool) bool {
	frames := 0
	for _, count := range spool.WriteFrames {
		frames += int(count)
	}
	return len(spool.Files) <= MaxSpoolFiles && (frames == len(spool.Files) || frames == len(spool.Files)+1 && spool.Cover != "")
}

// spoolFiles returns the keys of a spool's files by their ids.
func spoolFiles(id SpoolID, spool *stored.Spool) iter.Seq2[uint64, string] {
	return func(yield func(uint64, string) bool) {
		folder := Format1Frames
		if spool.Cover != "" {
			folder = path.Dir(spool.Cover)
		}
		for i, name := range spool.Files {
			if !yield(id.file(i), folder+"/"+name) {
				return
			}
		}
		if spool.Cover != "" {
			yield(id.file(coverFile), spool.Cover)
		}
	}
}

// readSpooled reads the record of a spool's file. It is not kept open, since the spool may be rejected.
func (j *Journal) readSpooled(ctx context.Context, id uint64, key string) (f frame, _ error) {
	area := j.files.store.Journal()
	file, err := area.Open(ctx, key)
	if err == nil {
		defer file.Close()
		if f, err = readFrame(file, place{segment: id}, math.MaxInt64); err == nil && f.end > file.Info().Size {
			err = errBadFrame
		}
	}
	return f, explainDamage(err, area.Name(key), 0)
}

// ReadSpool reads the spool that has a cover or, in format 1, the one that a ticket describes.
func (j *Journal) ReadSpool(ctx context.Context, id SpoolID, coverKey string, ticket *stored.Spool) (*Spool, error) {
	var cover []frame
	if coverKey != "" {
		f, err := j.readSpooled(ctx, id.file(coverFile), coverKey)
		if err != nil {
			return nil, err
		}
		cover, ticket = []frame{f}, f.record.Spool
	}
	if ticket == nil || ticket.Cover != coverKey || !isWhole(ticket) {
		return nil, fault.Damaged.Errorf("it does not name its frames")
	}
	frames, err := j.readFrames(ctx, id, ticket)
	if err != nil {
		return nil, err
	}
	frames, ticket.Heads = append(frames, cover...), nil
	spool := &Spool{Spool: ticket, id: id}
	for _, count := range ticket.WriteFrames {
		w := &write{}
		for _, f := range frames[:count] {
			w = w.with(f)
		}
		spool.writes, frames = append(spool.writes, w), frames[count:]
	}
	return spool, nil
}

// writesOfSpool returns the writes of the spool that a frame of the log gives effect to.
func (j *Journal) writesOfSpool(f frame) (_ []*write, err error) {
	id, spool := SpoolID{Number: f.record.SpoolNumber}, j.inHand
	if id.Number == 0 {
		id = SpoolID{f.record.Format1SpoolNumber, true}
	}
	if spool == nil {
		if spool, err = j.ReadSpool(context.Background(), id, f.record.Spool.Cover, f.record.Spool); err != nil {
			return nil, asLogDamage(err)
		}
	}
	for file := range j.addSpooled(spool) {
		j.spooled = append(j.spooled, spentFile{id: file, logged: f.segment})
	}
	return spool.writes, nil
}

// addSpooled makes a spool's tiles readable, and returns its files.
func (j *Journal) addSpooled(spool *Spool) iter.Seq2[uint64, string] {
	files := spoolFiles(spool.id, spool.Spool)
	for file, key := range files {
		j.files.AddSpooled(file, key)
	}
	return files
}

// TouchedBy is [Stream.Touched] for a spool.
func (j *Journal) TouchedBy(ctx context.Context, spool *Spool) iter.Seq2[Touched, error] {
	return j.touchedByWrites(ctx, spool.writes)
}

// inOrder runs log at the next place in the order.
func (j *Journal) inOrder(log func() error) error {
	j.gate.RLock()
	defer j.gate.RUnlock()
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := j.Err(); err != nil {
		return err
	}
	return log()
}

// TakeSpool gives a spool effect, as if it were a job. If it does not fit, nothing is logged, and [IsMisfit]
// holds for the error.
func (j *Journal) TakeSpool(ctx context.Context, spool *Spool) error {
	return j.inOrder(func() error {
		var start *stored.JobStart
		if spool.Job != 0 {
			if start = j.spooledJobs[spool.Job]; start == nil {
				start = &stored.JobStart{Base: spool.Base}
			}
		}
		record, files := spool.id.record(), j.addSpooled(spool)
		if _, err := j.checkTogether(ctx, spool.writes, start, record); err != nil {
			for file := range files {
				j.files.forget(file)
			}
			return err
		}
		record.Spool, j.inHand = spool.Spool, spool
		defer func() { j.inHand = nil }()
		return j.append(record, nil)
	})
}

// IsMisfit tells a write that is wrong for the store from a failure to look.
func IsMisfit(err error) bool {
	kinds := []fault.Kind{fault.Invalid, fault.NotFound, fault.Exists, fault.Stale, fault.Conflict, fault.OutOfBounds, fault.Unsupported}
	return err != nil && slices.Contains(kinds, fault.KindOf(err))
}

// PassOver takes a number without any effect.
func (j *Journal) PassOver(id SpoolID) error {
	record := id.record()
	record.Action = &stored.Record_Reject{Reject: true}
	return j.inOrder(func() error { return j.append(record, nil) })
}

// BeginSpooledJob takes a number for the place in the order at which a spooler began a job. base may be nil.
func (j *Journal) BeginSpooledJob(id SpoolID, job uint64, base *uint64) error {
	return j.inOrder(func() error {
		record, start := id.record(), &stored.JobStart{Time: timestamppb.Now(), Seq: j.tip.Load().seq, Base: base}
		record.Job, record.Action = job, &stored.Record_BeginSpooledJob{BeginSpooledJob: start}
		return j.append(record, nil)
	})
}
