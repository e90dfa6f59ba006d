package manifest

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/bits"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// A partial write leaves most of a chunk's bytes as they were. So the objects that such writes make from one
// another form a line, in which only the newest, the holder, needs a file. The others are derived: each is
// spelled as ranges of the next and the bytes that the next overwrote, and still has its id and its checksums.
//
//   - A commit makes an object derived, and its file is deleted only afterwards.
//   - A derived object stays so, and no later version has it. So a deletion does no harm however late it lands.
//   - A line is read back from its newest holder. A later holder's way back joins an earlier one's, so what a
//     collection found unneeded is never needed again.
//   - A holder may be a plain file too. One that a tag relies on is copied instead, and ends its line.
const (
	differencesPrefix = "d"
	overwrittenPrefix = "o"

	// mostSpans bounds a jump. A line ends where its objects have come to differ in more places.
	mostSpans = 1 << 14
	// A jump copies overwritten bytes that are stored in so few, as fill is, to save its readers a request.
	mostCopiedStored = 2 << 10
	mostCopiedSize   = 8 << 20
)

// LineOf returns the id of an object's line.
func LineOf(object *stored.Object) string {
	if len(object.GetLine()) > 0 {
		return string(object.Line)
	}
	return string(object.GetId())
}

// line reads the tables of one line. Errors speak of the version in hand.
type line struct {
	*Snapshot
	id string
}

func (s *Snapshot) lineOf(object *stored.Object) line { return line{s, LineOf(object)} }

func (l line) holderIn(ctx context.Context, version *Snapshot) (*stored.Object, error) {
	return Table[*stored.Object]{l.Snapshot, version.Lines}.Get(ctx, l.id)
}

// HolderOf returns the holder that an object is derived from as of this version, or nil if it needs its own file.
func (s *Snapshot) HolderOf(ctx context.Context, object *stored.Object) (*stored.Object, error) {
	return s.holderAsOf(ctx, s, object)
}

func (s *Snapshot) holderAsOf(ctx context.Context, version *Snapshot, object *stored.Object) (*stored.Object, error) {
	if object == nil || version.Lines == nil {
		return nil, nil
	}
	holder, err := s.lineOf(object).holderIn(ctx, version)
	if holder.GetRank() <= object.Rank {
		return nil, err
	}
	return holder, nil
}

// jumpLength returns how far back the jump of a rank leads. It is the least term when the rank is written as
// a sum of numbers 2^k-1, so each jump is a step and two earlier jumps.
func jumpLength(rank uint64) uint64 {
	for {
		term := uint64(1)<<(bits.Len64(rank+1)-1) - 1
		if term == rank {
			return rank
		}
		rank -= term
	}
}

// Derive makes a new object the holder of the one that it was made from, unless that one must keep its file.
// It sets the object's place in the line, so it comes before [Draft.SetEntry].
func (d *Draft) Derive(ctx context.Context, object *stored.Object, how *stored.Derivation) error {
	from, l := how.From, d.pack.base.lineOf(how.From)
	holder, err := l.holderIn(ctx, l.Snapshot)
	if err != nil || !IsChecked(from) || holder != nil && !bytes.Equal(holder.Id, from.Id) {
		return err
	}
	if untagged, err := d.firstUntagged(ctx); err != nil || from.FirstVersion < untagged {
		return err
	}
	rank, overwritten := from.Rank+1, slices.Clip(how.Overwritten)
	step := stepOf(how, d.Version)
	differences := &stored.Differences{Step: step.message(from.Rank, from.FirstVersion)}
	if length := jumpLength(rank); length > 1 {
		way, err := l.walk(ctx, from, rank-length)
		if err == nil {
			way.spans = way.spans.through(step)
			overwritten, err = l.copySmall(ctx, &way, d.Version, overwritten)
		}
		switch {
		case isLostPage(err): // The versions that it would lead to were collected.
			overwritten = how.Overwritten
		case err != nil:
			return err
		case len(way.spans) > mostSpans:
			return nil
		default:
			differences.Jump = way.spans.message(rank-length, way.firstVersion)
		}
	}
	packed, err := packOverwritten(overwritten)
	if err != nil {
		return err
	}
	d.discount(how.Common)
	object.Line, object.Rank, object.FirstVersion = []byte(l.id), rank, d.Version
	holder = &stored.Object{Id: object.Id, Size: object.Size, Stamp: object.Stamp, Rank: rank, FirstVersion: d.Version}
	return errors.Join(
		d.set(ctx, &d.Lines, l.id, holder),
		d.set(ctx, &d.Differences, differencesPrefix+l.id, differences),
		d.set(ctx, &d.Differences, overwrittenPrefix+l.id, packed))
}

// discount takes what a new object shares with the one that it replaces off the bytes that the version adds.
func (d *Draft) discount(common []*stored.CommonRange) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, shared := range common {
		d.AddedBytes -= uint64(shared.Size)
	}
}

// stepOf spells the earlier object of a derivation that a version makes.
func stepOf(how *stored.Derivation, version uint64) (step spans) {
	var at, overwritten int64
	for _, common := range append(slices.Clip(how.Common), &stored.CommonRange{EarlierOffset: how.From.Size}) {
		gap := common.EarlierOffset - at
		step = step.add(span{version, overwritten, gap}).add(span{laterObject, common.LaterOffset, common.Size})
		at, overwritten = common.EarlierOffset+common.Size, overwritten+gap
	}
	return step
}

// copySmall appends to a version's overwritten bytes those that a way takes from small records on it.
func (l line) copySmall(ctx context.Context, w *way, version uint64, overwritten []byte) ([]byte, error) {
	small := map[uint64][]byte{}
	for _, source := range w.versions {
		packed, err := l.overwritten(ctx, source)
		if err == nil && len(packed.Data) <= mostCopiedStored && packed.Size <= mostCopiedSize {
			small[source], err = unpackOverwritten(packed)
		}
		if err != nil {
			return nil, err
		}
	}
	var copied spans
	for _, s := range w.spans {
		if data, ok := small[s.source]; ok && s.offset+s.size <= int64(len(data)) {
			overwritten = append(overwritten, data[s.offset:][:s.size]...)
			s.source, s.offset = version, int64(len(overwritten))-s.size
		}
		copied = copied.add(s)
	}
	w.spans = copied
	return overwritten, nil
}

// firstUntagged returns the version from which on no tag relies on a new object. Where the journal shares no
// file with the plain view, a derived object is as safe as any, and tags do not matter.
func (d *Draft) firstUntagged(ctx context.Context) (uint64, error) {
	h := d.pack.base.history
	d.tags.Do(func() {
		if !h.store.Traits().SharesFiles {
			return
		}
		var tags map[string]tag
		if tags, d.tags.err = h.readTags(ctx); errors.Is(d.tags.err, fault.Damaged) {
			d.tags.firstUntagged, d.tags.err = math.MaxUint64, nil
		}
		for _, t := range tags {
			d.tags.firstUntagged = max(d.tags.firstUntagged, t.newest+1)
		}
	})
	return d.tags.firstUntagged, d.tags.err
}
