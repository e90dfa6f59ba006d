package journal

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"iter"
	"math"
	"sync"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

// An entry's key sorts as the compactor works: store key | 0 | unit+1 u64 | sequence u64 | piece u32.
// The piece's number tells apart two parts of one appended or upserted box in the same unit.
const (
	entrySuffix = 1 + 8 + 8 + 4
	// indexBatch bounds the memory of a change to the index.
	indexBatch = 1 << 20
	// rememberedKeys bounds the set of keys known to have pieces. Forgetting one only costs a stat.
	rememberedKeys = 1 << 17
)

// pastAllEntries is longer than the entry of any write's key, whose name may have any bytes.
var pastAllEntries = bytes.Repeat([]byte{0xff}, 2*maxKeySize)

// index finds the pieces that wait for each unit.
type index struct {
	db   *pebble.DB
	disk *scratchFS
	// entries is about how many it has.
	entries atomic.Int64
	// indexing is closed once the last wide write is indexed, and then nil. failed is told if that fails.
	indexing atomic.Pointer[chan struct{}]
	failed   func(error)

	mu      sync.Mutex
	waiting map[string]struct{}
}

func entryKey(dst []byte, key string, unit int64, seq uint64, tile uint32) []byte {
	be := binary.BigEndian
	return be.AppendUint32(be.AppendUint64(be.AppendUint64(append(append(dst, key...), 0), uint64(unit+1)), seq), tile)
}

func parseEntryKey(entry []byte) (key []byte, unit int64, seq uint64) {
	suffix := entry[len(entry)-entrySuffix+1:]
	return entry[:len(entry)-entrySuffix], int64(binary.BigEndian.Uint64(suffix)) - 1, binary.BigEndian.Uint64(suffix[8:])
}

func (x *index) close() error {
	x.awaitIndexed()
	defer x.disk.close()
	return x.db.Close()
}

func (x *index) remember(key string) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.waiting == nil || len(x.waiting) >= rememberedKeys {
		x.waiting = map[string]struct{}{}
	}
	x.waiting[key] = struct{}{}
}

func (x *index) remembers(key string) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	_, ok := x.waiting[key]
	return ok
}

func (x *index) forget() {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.waiting = nil
}

// clearIfLarge deletes all entries in one step, unless they are few. Open views keep them.
func (x *index) clearIfLarge() error {
	if x.entries.Swap(0) < rememberedKeys {
		return nil
	}
	err := x.db.DeleteRange([]byte{0}, pastAllEntries, pebble.NoSync)
	if err == nil {
		_, err = x.db.AsyncFlush() // Pebble then drops whole tables, without reading them.
	}
	return err
}

// prune deletes the entries whose sequence numbers are dead. Open views keep them.
func (x *index) prune(dead func(seq uint64) bool) error {
	entries, err := x.db.NewIter(nil)
	if err != nil {
		return err
	}
	batch := x.db.NewBatch()
	for valid := entries.First(); valid && err == nil; valid = entries.Next() {
		if _, _, seq := parseEntryKey(entries.Key()); dead(seq) {
			// Each entry is set once, and a single delete leaves no tombstone behind.
			err = errors.Join(batch.SingleDelete(entries.Key(), nil), flushIfFull(batch))
		}
	}
	err = errors.Join(err, batch.Commit(pebble.NoSync), batch.Close(), entries.Close())
	if err == nil && x.disk.inMemory.Load() > 0 {
		// Only this frees the tables of the entries that were deleted.
		err = x.db.Compact(context.Background(), []byte{0}, pastAllEntries, false)
	}
	return err
}

func flushIfFull(batch *pebble.Batch) error {
	if batch.Len() < indexBatch {
		return nil
	}
	err := batch.Commit(pebble.NoSync)
	batch.Reset()
	return err
}

// span is the sequence numbers after one, up to and including another.
type span struct{ after, last uint64 }

func (s span) holds(seq uint64) bool { return s.after < seq && seq <= s.last }

// pieces implements [merge.Waiting] for the journal's own span of the index, and a job's on top.
type pieces struct {
	from     pebble.Reader
	files    *Files
	own, job span
}

func (p *pieces) shows(seq uint64) bool { return p.own.holds(seq) || p.job.holds(seq) }

// scan runs visit on an iterator over a range, unless no piece can show.
func (p *pieces) scan(lower, upper []byte, visit func(*pebble.Iterator) error) error {
	if p.own.after == p.own.last && p.job.after == p.job.last || bytes.Compare(lower, upper) >= 0 {
		return nil
	}
	entries, err := p.from.NewIter(&pebble.IterOptions{LowerBound: append([]byte(nil), lower...), UpperBound: upper})
	if err != nil {
		return err
	}
	return errors.Join(visit(entries), entries.Close())
}

// errStopped ends a scan whose consumer has had enough.
var errStopped = errors.New("stopped")

func (p *pieces) Keys(prefix, from string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		err := p.scan([]byte(max(prefix, from)), append([]byte(prefix), 0xff), func(entries *pebble.Iterator) error {
			for valid := entries.First(); valid; {
				key, _, seq := parseEntryKey(entries.Key())
				if !p.shows(seq) {
					valid = entries.Next()
					continue
				}
				if !yield(string(key), nil) {
					return errStopped
				}
				valid = entries.SeekGE(append(bytes.Clone(key), 1))
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield("", err)
		}
	}
}

func (p *pieces) Units(key string, after uint64) (units []int64, err error) {
	err = p.scan(entryKey(nil, key, 0, 0, 0), append([]byte(key), 1), func(entries *pebble.Iterator) error {
		var next []byte
		for valid := entries.First(); valid; {
			_, unit, seq := parseEntryKey(entries.Key())
			if seq <= after || !p.shows(seq) {
				valid = entries.Next()
				continue
			}
			units, next = append(units, unit), entryKey(next[:0], key, unit+1, 0, 0)
			valid = entries.SeekGE(next)
		}
		return nil
	})
	return units, err
}

func (p *pieces) Pieces(key string, unit int64, after uint64, order merge.Order) iter.Seq2[*stored.Piece, error] {
	first, next := (*pebble.Iterator).First, (*pebble.Iterator).Next
	if order == merge.NewestFirst {
		first, next = (*pebble.Iterator).Last, (*pebble.Iterator).Prev
	}
	return func(yield func(*stored.Piece, error) bool) {
		lower := entryKey(nil, key, unit, max(after, p.own.after)+1, 0)
		err := p.scan(lower, entryKey(nil, key, unit, max(p.own.last, p.job.last), math.MaxUint32), func(entries *pebble.Iterator) error {
			for valid := first(entries); valid; valid = next(entries) {
				if _, _, seq := parseEntryKey(entries.Key()); p.shows(seq) {
					piece := &stored.Piece{}
					if err := proto.Unmarshal(entries.Value(), piece); err != nil {
						return err
					}
					if !yield(piece, nil) {
						return errStopped
					}
				}
			}
			return nil
		})
		if err != nil && !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

func (p *pieces) ReadTile(ctx context.Context, piece *stored.Piece, tile []byte) error {
	return p.files.ReadTile(ctx, piece, tile)
}
