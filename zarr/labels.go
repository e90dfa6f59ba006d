package zarr

import (
	"bytes"
	"cmp"
	"math"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

// v2Dimensions is the attribute in which xarray names the dimensions of an array of format 2.
const v2Dimensions = "_ARRAY_DIMENSIONS"

// DimensionNames returns a name for each axis of the array, or "" for one that has none. It takes
// the array's document, and its .zattrs if it has one.
func (a *Array) DimensionNames(doc, v2Attributes []byte) []string {
	names := make([]string, len(a.Shape))
	fields, attributes, err := parseAttributes(V3Document, doc)
	if a.Format == 2 {
		attributes, err = parseOptional(v2Attributes)
	}
	if err != nil {
		return names
	}
	spelled := attributes.get(v2Dimensions)
	if a.Format == 3 && !fields.get("dimension_names").isNull() {
		spelled = fields.get("dimension_names")
	}
	if items, _ := spelled.list(MaxDimensions); len(items) == len(names) {
		for axis, item := range items {
			names[axis] = item.textOr("")
		}
	}
	return names
}

// maxLabelBytes bounds the labels of one dimension, which are held in memory to place others among them.
const maxLabelBytes = 1 << 30

// CheckLabelCount refuses an array of one axis that is too long to place labels in.
func (a *Array) CheckLabelCount() error {
	if most := int64(maxLabelBytes / max(a.Type.Size, 8)); a.Shape[0] > most {
		return fault.Invalid.Errorf("%d labels are past the limit of %d for an upsert: write by position", a.Shape[0], most)
	}
	return nil
}

// Placing says where some labels belong among those of a dimension.
type Placing struct {
	// Places holds the labels' positions after the splices, with From counting the labels in their own order.
	Places []Stretch
	// Splices insert the labels that are new, in order.
	Splices []Splice
}

// labelOrder returns how two cells compare as labels, and whether one can be a label at all.
func (t cellType) labelOrder() (compare func(a, b []byte) int, isLabel func([]byte) bool, _ error) {
	size := t.Size
	signed := func(cell []byte) int64 { return signExtend(loadWord(cell, size), size) }
	float := func(cell []byte) float64 { return floatOf(loadWord(cell, size), size) }
	isLabel = func([]byte) bool { return true }
	switch t.kind {
	case 'M', 'm':
		isLabel = func(cell []byte) bool { return signed(cell) != math.MinInt64 }
		fallthrough
	case 'i':
		compare = func(a, b []byte) int { return cmp.Compare(signed(a), signed(b)) }
	case 'u', 'b':
		compare = func(a, b []byte) int { return cmp.Compare(loadWord(a, size), loadWord(b, size)) }
	case 'f':
		isLabel = func(cell []byte) bool { return !math.IsNaN(float(cell)) }
		compare = func(a, b []byte) int { return cmp.Compare(float(a), float(b)) }
	case 'U':
		compare = func(a, b []byte) (order int) {
			for at := 0; at < size && order == 0; at += 4 {
				order = cmp.Compare(loadWord(a[at:], 4), loadWord(b[at:], 4))
			}
			return order
		}
	case 'S', kindString, kindBytes:
		compare = bytes.Compare
	default:
		return nil, nil, fault.Unsupported.Errorf("labels of type %s have no order: use numbers, times or strings", t.Name)
	}
	return compare, isLabel, nil
}

// PlaceLabels places the given labels among those that the array has, which may be nil for none. A label that it
// has keeps its position. The others need labels that rise or fall throughout, and go where they keep that so.
func (a *Array) PlaceLabels(have, given *Block) (Placing, error) {
	compare, isLabel, err := a.cell.labelOrder()
	if err != nil {
		return Placing{}, err
	}
	var length int64
	if have != nil {
		length = have.Shape[0]
	}
	if length > 1 && compare(have.Item(0), have.Item(1)) > 0 {
		rising := compare
		compare = func(a, b []byte) int { return rising(b, a) }
	}
	order := inOrder(given, compare)
	for i, index := range order {
		if !isLabel(given.Item(index)) {
			return Placing{}, fault.Invalid.Errorf("label number %d is NaN or NaT, which has no place in an order", index)
		}
		if i > 0 && compare(given.Item(order[i-1]), given.Item(index)) == 0 {
			return Placing{}, fault.Invalid.Errorf("labels number %d and %d are the same: give each label once", order[i-1], index)
		}
	}
	var disorder int64
	for at := int64(1); at < length && disorder == 0; at++ {
		if compare(have.Item(at-1), have.Item(at)) >= 0 || !isLabel(have.Item(at-1)) || !isLabel(have.Item(at)) {
			disorder = at
		}
	}
	if disorder > 0 {
		return findLabels(have, given, compare, disorder)
	}
	var placing Placing
	positions, at, inserted := make([]int64, len(order)), int64(0), int64(0)
	for _, index := range order {
		label := given.Item(index)
		for high := length; at < high; {
			if middle := at + (high-at)/2; compare(have.Item(middle), label) < 0 {
				at = middle + 1
			} else {
				high = middle
			}
		}
		if positions[index] = at + inserted; at < length && compare(have.Item(at), label) == 0 {
			continue
		}
		if last := len(placing.Splices) - 1; last < 0 || placing.Splices[last].At != at {
			placing.Splices = append(placing.Splices, Splice{At: at})
		}
		placing.Splices[len(placing.Splices)-1].Inserted++
		inserted++
	}
	placing.Places = stretchesTo(positions)
	return placing, nil
}

// findLabels places labels among some that are out of order from a position on. Each must be there, once.
func findLabels(have, given *Block, compare func(a, b []byte) int, disorder int64) (Placing, error) {
	order, positions := inOrder(have, compare), make([]int64, given.Shape[0])
	for index := range positions {
		label := given.Item(int64(index))
		slot, found := slices.BinarySearchFunc(order, label, func(at int64, label []byte) int { return compare(have.Item(at), label) })
		if !found || slot+1 < len(order) && compare(have.Item(order[slot+1]), label) == 0 {
			return Placing{}, fault.Invalid.Errorf("its labels are out of order, repeated or missing at position %d, "+
				"so label number %d has no one place: first write the dimension again, sorted and with each label once", disorder, index)
		}
		positions[index] = order[slot]
	}
	return Placing{Places: stretchesTo(positions)}, nil
}

// inOrder returns the indexes of some labels, sorted by those.
func inOrder(labels *Block, compare func(a, b []byte) int) []int64 {
	order := make([]int64, labels.Shape[0])
	for index := range order {
		order[index] = int64(index)
	}
	slices.SortFunc(order, func(a, b int64) int { return cmp.Or(compare(labels.Item(a), labels.Item(b)), cmp.Compare(a, b)) })
	return order
}

func stretchesTo(positions []int64) (stretches []Stretch) {
	for index, position := range positions {
		if index == 0 || position != positions[index-1]+1 {
			stretches = append(stretches, Stretch{From: int64(index), To: position})
		}
		stretches[len(stretches)-1].Count++
	}
	return stretches
}

// Gather returns a block of one axis and some length, with the stretches of each of some blocks in their places.
// Its memory is not pooled.
func Gather(length int64, itemSize int, from map[*Block][]Stretch) *Block {
	block := &Block{Shape: []int64{length}, ItemSize: itemSize, Data: make([]byte, int(length)*itemSize)}
	if itemSize == 0 {
		block = NewBlock(block.Shape, 0)
	}
	for source, stretches := range from {
		for _, s := range stretches {
			Copy(block, Box([]int64{s.To}, []int64{s.Count}), source, Box([]int64{s.From}, []int64{s.Count}))
		}
	}
	return block
}
