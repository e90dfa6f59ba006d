package zarr

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr/codec"
)

// encoding is a list of codecs, boiled down to any levels of shards and the codec of the units in them.
type encoding struct {
	chunk  []int64
	shards []shardLevel // the outermost first
	unit   unitCodec
	// droppedBits is how many low bits of a float bitround clears.
	droppedBits int
	// inexact says why encoding a unit again could change its cells.
	inexact error
	// meaning notes all that decoding depends on but the chunk's shape, in one spelling.
	meaning string
	// stretchable is the chunk shape as the document has it: a shard's 0 stands for one inner chunk.
	stretchable []int64
}

// variableLengthCodecs gives the type that each codec stores.
var variableLengthCodecs = map[string]string{"vlen-utf8": "string", "vlen-bytes": "bytes"}

func newEncoding(t cellType, chunk []int64) encoding {
	order := make([]int, len(chunk))
	for axis := range order {
		order[axis] = axis
	}
	return encoding{chunk: chunk, unit: unitCodec{cell: t, shape: chunk, order: order}}
}

func unsupportedCodec(name, where string) error {
	return fault.Unsupported.Errorf("codec %q is not supported%s", name, where)
}

func (e extension) shortName() string { return strings.TrimPrefix(e.name, "numcodecs.") }

func (e *encoding) note(facts ...any) { e.meaning += fmt.Sprintln(facts...) }

func (e *encoding) parseV2(codecs []extension, fortran bool) (err error) {
	if fortran {
		slices.Reverse(e.unit.order)
	}
	t := e.unit.cell
	e.unit.swap = t.byteSwap(false)
	if t.Size == 0 {
		if len(codecs) == 0 || variableLengthCodecs[codecs[0].name] != t.Name {
			return unsupportedType(t.Name + " without its codec")
		}
		codecs = codecs[1:]
	}
	for ; len(codecs) > 0 && err == nil; codecs = codecs[1:] {
		if c := codecs[0]; c.name == "bitround" && e.unit.delta == nil {
			err = e.addBitround(c)
		} else if c.name == "delta" {
			err = e.addDelta(c)
		} else {
			break
		}
	}
	if err != nil {
		return err
	}
	return e.finishUnit(codecs)
}

func (e *encoding) parseV3(list value) error {
	items, ok := list.list(maxCodecs)
	if !ok {
		return fault.Invalid.Errorf("codecs %v is not a list of at most %d codecs", list, maxCodecs)
	}
	codecs := make([]extension, len(items))
	for i, item := range items {
		codecs[i] = item.extension()
	}
	for i, c := range codecs {
		var err error
		name, rest := c.shortName(), codecs[i+1:]
		switch {
		case name == "bytes" || name == "endian":
			return e.addBytes(c, rest)
		case e.unit.delta != nil:
			return unsupportedCodec(c.name, ` after "delta"`)
		case variableLengthCodecs[name] == e.unit.cell.Name:
			return e.finishUnit(rest)
		case name == "sharding_indexed":
			return e.addShards(c.config, rest)
		case name == "transpose":
			err = e.addTranspose(c.config.get("order"))
		case name == "bitround":
			err = e.addBitround(c)
		case name == "delta":
			err = e.addDelta(c)
		default:
			return unsupportedCodec(c.name, " for cells of type "+e.unit.cell.Name)
		}
		if err != nil {
			return err
		}
	}
	return fault.Invalid.Errorf("codecs %v lacks one that turns cells into bytes", list)
}

func (e *encoding) addBytes(c extension, rest []extension) error {
	t := e.unit.cell
	if t.Size == 0 {
		return unsupportedCodec(c.name, " for cells of type "+t.Name)
	}
	endian := c.config.get("endian").textOr("little")
	if endian != "little" && endian != "big" {
		return fault.Invalid.Errorf(`endian is %q, and must be "little" or "big"`, endian)
	}
	if d := e.unit.delta; d != nil {
		if d.from.bigEndian || d.from.Size != t.Size {
			return unsupportedCodec("delta", " with another dtype than the array's")
		}
		d.to.bigEndian = endian == "big"
	} else if endian == "big" {
		e.unit.swap = t.byteSwap(true)
	}
	return e.finishUnit(rest)
}

func (e *encoding) addTranspose(v value) error {
	before := e.unit.order
	after := slices.Clone(before)
	switch v.text() {
	case "C": // spellings from before v3 was final
	case "F":
		slices.Reverse(after)
	default:
		order, err := v.axes("transpose order")
		if err != nil {
			return err
		}
		valid := len(order) == len(before)
		for axis := 0; valid && axis < len(order); axis++ {
			valid = slices.Contains(order, int64(axis))
		}
		if !valid {
			return fault.Invalid.Errorf("transpose order %v is not an order of %d axes", order, len(before))
		}
		for i, axis := range order {
			after[i] = before[axis]
		}
	}
	e.unit.order = after
	return nil
}

// finishUnit adds the codecs that work on a unit's bytes.
func (e *encoding) finishUnit(codecs []extension) (err error) {
	u := &e.unit
	cellSize, storedSize := u.cell.Size, u.cell.Size
	if cellSize == 0 {
		cellSize, storedSize = sliceHeaderSize, 1
	}
	cells := Cells(u.shape)
	if cells > maxUnitSize/int64(cellSize) {
		return fault.Unsupported.Errorf("chunks of shape %v and type %s are past the limit of 2 GiB: use smaller chunks, or shards",
			u.shape, u.cell.Name)
	}
	u.size = int(cells) * u.cell.Size
	if d := u.delta; d != nil {
		if u.size == 0 || u.size%d.from.Size != 0 {
			return unsupportedCodec("delta", " with a dtype that does not fit the array's")
		}
		storedSize, u.size = d.to.Size, u.size/d.from.Size*d.to.Size
		e.note("delta", d.from.Name, d.from.byteSwap(false), d.to.Name, d.to.byteSwap(false))
	}
	e.note("unit", u.order, u.swap, e.droppedBits)
	u.chain, err = e.parseChain(codecs, storedSize)
	return err
}

func (e *encoding) parseChain(codecs []extension, itemSize int) (chain, error) {
	var parsed chain
	for _, c := range codecs {
		next, err := codec.New(c.name, json.RawMessage(c.config.render(0)), itemSize)
		if err != nil {
			return nil, fault.Unsupported.Errorf("%w", err)
		}
		parsed = append(parsed, next)
		// A compressor's settings do not matter to its decoder.
		switch name := c.shortName(); name {
		case "shuffle":
			e.note(name, c.config.get("elementsize").textOr("4"))
		case "crc32c":
			e.note(name, c.config.get("location").textOr("end"))
		case "crc32", "adler32":
			e.note(name, c.config.get("location").textOr("start"))
		default:
			e.note(name)
		}
	}
	return parsed, nil
}
