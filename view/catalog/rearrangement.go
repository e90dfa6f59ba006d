package catalog

import (
	"cmp"
	"iter"
	"slices"
	"sort"
	"strings"

	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Rearrangement is a waiting move or shift. It deletes both its paths, and the keys below To then inherit
// what those below From held just before.
type Rearrangement struct {
	*stored.Rearrangement
	stretches []zarr.Stretch
	grid      *zarr.Grid
}

func newRearrangement(logged *stored.Rearrangement) *Rearrangement {
	r := &Rearrangement{Rearrangement: logged}
	if r.IsShift() {
		splices := make([]zarr.Splice, len(r.Splices))
		for i, splice := range r.Splices {
			splices[i] = zarr.Splice{At: splice.At, Dropped: splice.Dropped, Inserted: splice.Inserted}
		}
		r.stretches = zarr.Stretches(r.Shape[r.Axis], splices)
		if r.Grid != nil {
			r.grid, _ = GridOf(r.Grid, len(r.Shape)) // It was made from a grid.
		}
	}
	return r
}

// IsShift reports whether cells move within one array, as opposed to a node that gets another path.
func (r *Rearrangement) IsShift() bool { return r.From == r.To }

// Back returns what a key or a prefix below To was called before, and Forth is its inverse. Neither renumbers chunks.
func (r *Rearrangement) Back(key string) string { return r.From + key[len(r.To):] }

// Forth is the inverse of [Rearrangement.Back].
func (r *Rearrangement) Forth(key string) string { return r.To + key[len(r.From):] }

// Source returns an array at or below To as it was before. Across a move it keeps its later shape.
func (r *Rearrangement) Source(array *Array) *Array {
	source := *array
	if source.Path, source.Key = r.Back(array.Path), r.Back(array.Key); r.IsShift() {
		source.Array = array.Reshaped(r.Shape, r.grid)
	}
	return &source
}

// StretchesTo yields the parts of a shift's stretches that end up in a range of its axis.
func (r *Rearrangement) StretchesTo(start, count int64) iter.Seq[zarr.Stretch] {
	return r.within(start, count, func(s zarr.Stretch) int64 { return s.To })
}

// StretchesFrom yields the parts of a shift's stretches that come from a range of its axis.
func (r *Rearrangement) StretchesFrom(start, count int64) iter.Seq[zarr.Stretch] {
	return r.within(start, count, func(s zarr.Stretch) int64 { return s.From })
}

func (r *Rearrangement) within(start, count int64, side func(zarr.Stretch) int64) iter.Seq[zarr.Stretch] {
	return stretchesWithin(r.stretches, start, count, side)
}

// stretchesWithin yields the parts of some stretches that lie in a range on one side, by which they are sorted.
func stretchesWithin(all []zarr.Stretch, start, count int64, side func(zarr.Stretch) int64) iter.Seq[zarr.Stretch] {
	return func(yield func(zarr.Stretch) bool) {
		for _, s := range all[sort.Search(len(all), func(i int) bool { return side(all[i])+all[i].Count > start }):] {
			skipped := max(start-side(s), 0)
			s = zarr.Stretch{From: s.From + skipped, To: s.To + skipped, Count: min(s.Count, start+count-side(s)) - skipped}
			if s.Count <= 0 || !yield(s) {
				return
			}
		}
	}
}

// SourceChunk returns the coordinates of the earlier chunk that is, as it is stored, a chunk of an array at or
// below To. If there is none, mixed says whether the chunk inherits any cells.
func (r *Rearrangement) SourceChunk(array *Array, coords []int64) (source []int64, whole, mixed bool) {
	if !r.IsShift() {
		return coords, true, false
	}
	length := array.Chunks.Shape(coords)[r.Axis]
	start := min(array.Chunks.Corner(coords)[r.Axis], 1<<62)
	stretches := slices.Collect(r.StretchesTo(start, length))
	if len(stretches) != 1 {
		return nil, false, len(stretches) > 0
	}
	s := stretches[0]
	number, sourceStart, sourceLength := cmp.Or(r.grid, array.Chunks).Find(int(r.Axis), s.From)
	if s.To != start || s.From != sourceStart || length != sourceLength || s.Count < length && s.From+s.Count < r.Shape[r.Axis] {
		return nil, false, true
	}
	source = slices.Clone(coords)
	source[r.Axis] = number
	return source, true, false
}

func (c *Catalog) addRearrangement(logged *stored.Rearrangement) {
	r := newRearrangement(logged)
	for _, path := range slices.Compact([]string{r.From, r.To}) {
		c.addDeletion(&stored.Deletion{Path: path, Seq: r.Seq})
		clearing := c.clearingAt(path)
		at, _ := slices.BinarySearchFunc(clearing.Rearrangements, r.Seq, bySeq)
		clearing.Rearrangements = slices.Insert(slices.Clip(clearing.Rearrangements), at, r)
		c.clearings.ReplaceOrInsert(clearing)
	}
}

func bySeq(r *Rearrangement, seq uint64) int { return cmp.Compare(r.Seq, seq) }

// rearrangement returns the one that took place at the path with a sequence number, or nil.
func (c Clearing) rearrangement(seq uint64) *Rearrangement {
	if at, found := slices.BinarySearchFunc(c.Rearrangements, seq, bySeq); found {
		return c.Rearrangements[at]
	}
	return nil
}

// Before returns a catalog with only the deletions, shrinks and rearrangements that came before one.
// Its documents are still the newest: see [Rearrangement.Source].
func (c *Catalog) Before(r *Rearrangement) *Catalog {
	return &Catalog{documents: c.documents, clearings: c.clearings, until: r.Seq}
}

// Origin returns the rearrangement through which a key inherits what it holds, or nil.
func (c *Catalog) Origin(key string) *Rearrangement {
	if seq := c.DeletedAt(key); seq > 0 {
		for folder := range Folders(key) {
			if r := c.clearingAt(folder).rearrangement(seq); r != nil && r.To == folder {
				return r
			}
		}
	}
	return nil
}

// Inherits reports whether a key has an [Catalog.Origin], so that its entry in the base version says nothing about it.
func (c *Catalog) Inherits(key string) bool { return c.Origin(key) != nil }

// Origins returns those of the keys that start with a prefix.
func (c *Catalog) Origins(prefix string) (origins []*Rearrangement) {
	if r := c.Origin(prefix); r != nil {
		origins = append(origins, r)
	}
	c.clearings.AscendGreaterOrEqual(Clearing{Path: prefix}, func(clearing Clearing) bool {
		if !strings.HasPrefix(clearing.Path, prefix) {
			return false
		}
		if r := c.Origin(Prefix(clearing.Path)); r != nil && r.To == clearing.Path && r.To != "" {
			origins = append(origins, r)
		}
		return true
	})
	return origins
}

// Rearrangements yields all that are waiting, by the paths that they lead to.
func (c *Catalog) Rearrangements() iter.Seq[*Rearrangement] {
	return func(yield func(*Rearrangement) bool) {
		for clearing := range c.Clearings() {
			for _, r := range clearing.Rearrangements {
				if r.To == clearing.Path && !yield(r) {
					return
				}
			}
		}
	}
}

// ArrayAsOf returns the array that was at a path at a sequence number, or nil if its cells were deleted since.
func (c *Catalog) ArrayAsOf(path string, seq uint64) *Array {
	var first uint64
	var r *Rearrangement
	for folder := range Folders(Prefix(path)) {
		clearing := c.clearingAt(folder)
		if at, _ := slices.BinarySearch(clearing.Deletions, seq+1); at < len(clearing.Deletions) && (first == 0 || clearing.Deletions[at] < first) {
			first = clearing.Deletions[at]
			if r = clearing.rearrangement(first); r != nil && r.From != folder {
				r = nil
			}
		}
	}
	if first == 0 {
		array, _ := c.ArrayAt(path)
		return array
	}
	if r != nil {
		if array := c.ArrayAsOf(r.Forth(path), first); array != nil {
			return r.Source(array)
		}
	}
	return nil
}
