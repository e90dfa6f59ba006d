package zarr

import (
	"cmp"
	"slices"
	"strconv"
)

// pipeline is the codecs of a unit, each as a document of some format spells it, in the order of encoding.
type pipeline struct {
	format int
	// filters turn cells into cells, and the serializer turns those into bytes. Format 2 has one only for cells of variable length.
	filters    []value
	serializer value
	// rest are compressors, checksums and the shuffle.
	rest []value
}

var (
	compressors = []string{"zstd", "gzip", "zlib", "lz4", "bz2", "blosc"}
	// bloscShuffles are format 3's words for format 2's numbers.
	bloscShuffles = []string{"noshuffle", "shuffle", "bitshuffle"}
)

// read returns a codec's name, without any "numcodecs.", and its settings.
func (p *pipeline) read(codec value) (name string, settings *object) {
	if p.format == 3 {
		e := codec.extension()
		return e.shortName(), e.config
	}
	settings = codec.object()
	name = settings.get("id").text()
	return name, settings.set("id", nil)
}

// pipeline returns the codecs of a readable array, as if it had no shards.
func (n *arrayNode) pipeline() *pipeline {
	p := &pipeline{format: n.Format}
	if n.Format == 3 {
		p.add(n.fields.get("codecs"))
	} else if p.add(n.fields.get("filters")); !n.fields.get("compressor").isNull() {
		p.add(listOf(n.fields.get("compressor")))
	}
	return p
}

func (p *pipeline) add(list value) {
	codecs, _ := list.list(maxCodecs)
	for _, codec := range codecs {
		switch name, settings := p.read(codec); {
		case name == "sharding_indexed":
			p.serializer = value(littleEndian)
			p.add(settings.get("codecs"))
		case name == "transpose" || name == "bitround" || name == "delta":
			p.filters = append(p.filters, codec)
		case name == "bytes" || name == "endian" || variableLengthCodecs[name] != "":
			p.serializer = codec
		default:
			p.rest = append(p.rest, codec)
		}
	}
}

// setCompressor puts a compressor, or none for nil, in the place of those that there are. Checksums stay after it.
func (p *pipeline) setCompressor(compressor value) {
	var shuffles, checksums []value
	for _, codec := range p.rest {
		if name, _ := p.read(codec); name == "shuffle" {
			shuffles = append(shuffles, codec)
		} else if !slices.Contains(compressors, name) {
			checksums = append(checksums, codec)
		}
	}
	if compressor != nil {
		shuffles = append(shuffles, compressor)
	}
	p.rest = slices.Concat(shuffles, checksums)
}

// inOtherFormat returns the same codecs in the other format, for cells in C order and little-endian.
func (p *pipeline) inOtherFormat(t cellType) *pipeline {
	other := &pipeline{format: 2 + 3 - p.format}
	if t.Size == 0 {
		other.serializer = other.spell(t.variableLengthCodec(), &object{}, t)
	} else if other.format == 3 {
		other.serializer = value(littleEndian)
	}
	for _, codec := range p.filters {
		if name, settings := p.read(codec); name != "transpose" {
			other.filters = append(other.filters, other.spell(name, settings, t))
		}
	}
	for _, codec := range p.rest {
		name, settings := p.read(codec)
		other.rest = append(other.rest, other.spell(name, settings, t))
	}
	return other
}

// spell returns a codec whose settings come from the other format.
func (p *pipeline) spell(name string, settings *object, t cellType) value {
	if p.format == 2 {
		return spellV2Codec(name, settings)
	}
	return spellV3Codec(name, settings, max(t.Size, 1))
}

func spellV2Codec(name string, settings *object) value {
	if shuffle := slices.Index(bloscShuffles, settings.get("shuffle").text()); shuffle >= 0 {
		settings.set("shuffle", integerValue(int64(shuffle)))
	}
	// Older releases of numcodecs refuse these two settings.
	if settings.set("typesize", nil); settings.get("checksum").text() == "false" {
		settings.set("checksum", nil)
	}
	return settings.set("id", quote(name)).render(1)
}

// spellV3Codec gives a codec every setting that format 3 requires, with numcodecs' defaults.
func spellV3Codec(name string, settings *object, itemSize int) value {
	byDefault := func(setting, text string) { settings.set(setting, value(cmp.Or(string(settings.get(setting)), text))) }
	switch name {
	case "zstd":
		byDefault("level", "0")
		byDefault("checksum", "false")
	case "gzip":
		if byDefault("level", "1"); settings.get("level").text() == "-1" {
			settings.set("level", value("6"))
		}
	case "blosc":
		byDefault("cname", `"lz4"`)
		byDefault("clevel", "5")
		byDefault("blocksize", "0")
		shuffle, err := strconv.Atoi(settings.get("shuffle").textOr("1"))
		if shuffle < 0 { // Blosc shuffles bits where there are no bytes to shuffle
			shuffle = 3 - min(itemSize, 2)
		}
		if settings.set("typesize", integerValue(int64(itemSize))); err == nil {
			settings.set("shuffle", quote(bloscShuffles[shuffle]))
		}
	case "crc32c":
		return value(`{"name": "crc32c"}`)
	case "vlen-utf8", "vlen-bytes":
	default:
		name = "numcodecs." + name
	}
	return new(object).set("name", quote(name)).set("configuration", settings.render(2)).render(1)
}

// describe sets the fields of an array's document that say how it is divided and encoded.
func (p *pipeline) describe(fields *object, c chunking) {
	if p.format == 3 {
		codecs := listOf(slices.Concat(p.filters, []value{p.serializer}, p.rest)...)
		if c.inner != nil {
			codecs = listOf(spellSharding(c.inner, codecs))
		}
		fields.set(gridField, c.grid.spell()).set("codecs", codecs)
		return
	}
	filters := slices.Concat(p.filters, p.rest)
	fields.set("chunks", axesValue(c.grid.Largest())).set("filters", value("null")).set("compressor", value("null"))
	if last := len(p.rest) - 1; last >= 0 {
		if name, _ := p.read(p.rest[last]); slices.Contains(compressors, name) {
			fields.set("compressor", p.rest[last])
			filters = filters[:len(filters)-1]
		}
	}
	if p.serializer != nil {
		filters = slices.Insert(filters, 0, p.serializer)
	}
	if len(filters) > 0 {
		fields.set("filters", listOf(filters...))
	}
}

// InQuickShards returns an array with the same cells as a readable one, in shards of some inner chunks, which are
// quick to write and to read. It is for cells on their way from one chunk shape to another.
func (a *Array) InQuickShards(shards, inner []int64) (*Array, error) {
	p := (&pipeline{format: 2}).inOtherFormat(a.cell)
	p.rest = []value{spellExtension("numcodecs.lz4", ""), value(`"crc32c"`)}
	fields := (&arrayNode{Array: a, folder: "."}).inFormat3()
	p.describe(fields, chunking{RegularGrid(shards), inner})
	quick, err := parseArray(V3Document, fields)
	if err != nil {
		return nil, err
	}
	return quick, quick.unreadable
}
