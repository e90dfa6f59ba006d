package zarr

import (
	"cmp"
	"fmt"
	"math"
	"path"
	"slices"
	"strconv"

	"github.com/zarrjournal/zarrjournal/fault"
)

const (
	multiscalesField     = "multiscales"
	transformationsField = "coordinateTransformations"
)

// Multiscales is the OME-NGFF metadata of a group, opened at the entry for one array. What it does not change
// keeps its order and its spelling.
type Multiscales struct {
	name string
	// holder is the attributes or, since OME-NGFF 0.5, the attribute "ome".
	fields, attributes, holder *object
	images, datasets           []value
	// image is the place of the array's image among images, and dataset its own among that image's datasets.
	image, dataset int
}

// OpenMultiscales opens a group's zarr.json or .zattrs, which may be empty, for the array at a path below the group.
func OpenMultiscales(name string, doc []byte, array string) (*Multiscales, error) {
	fields, attributes, err := parseAttributes(name, doc)
	if err != nil {
		return nil, err
	}
	m := &Multiscales{name: name, fields: fields, attributes: attributes, holder: attributes}
	if name == V3Document && attributes.get(multiscalesField).isNull() {
		if ome := attributes.get("ome"); !ome.isObject() && !ome.isNull() {
			return nil, fault.Invalid.Errorf(`the attribute "ome" is %v, and OME-NGFF needs an object there: rename or remove it`, ome)
		}
		m.holder = attributes.get("ome").object()
	}
	images := m.holder.get(multiscalesField)
	if !images.isList() && !images.isNull() {
		return nil, fault.Invalid.Errorf("the attribute %q is %v, and OME-NGFF needs a list there: rename or remove it", multiscalesField, images)
	}
	m.images = itemsOf(images)
	for ; m.image < len(m.images); m.image++ {
		datasets := itemsOf(m.images[m.image].object().get("datasets"))
		if place := slices.IndexFunc(datasets, func(dataset value) bool { return datasetPath(dataset) == array }); place >= 0 {
			m.datasets, m.dataset = datasets, place
			break
		}
	}
	return m, nil
}

func itemsOf(list value) []value {
	items, _ := list.list(math.MaxInt)
	return items
}

func datasetPath(dataset value) string { return path.Clean(dataset.object().get("path").text()) }

// IsListed reports whether an image has the array. The other methods need that, but for [Multiscales.Add].
func (m *Multiscales) IsListed() bool { return m.datasets != nil }

// Add lists the array as the only level of a new image.
func (m *Multiscales) Add(array string, axes []Axis) {
	spelled := make([]value, len(axes))
	for i, axis := range axes {
		described := new(object).set("name", quote(axis.Name))
		if axis.Type != "" {
			described.set("type", quote(axis.Type))
		}
		spelled[i] = described.render(0)
	}
	image := new(object)
	if m.holder == m.attributes {
		image.set("version", quote("0.4"))
	} else if m.holder.get("version").isNull() {
		m.holder.set("version", quote("0.5"))
	}
	m.images = append(m.images, image.set("name", quote(array)).set("axes", listOf(spelled...)).render(0))
	scale := spellTransformation("scale", slices.Repeat([]float64{1}, len(axes)))
	m.datasets = []value{new(object).set("path", quote(array)).set(transformationsField, listOf(scale)).render(0)}
}

// Axes returns the image's axes. Metadata from before OME-NGFF 0.4 gives no types, or no axes at all.
func (m *Multiscales) Axes() (axes []Axis) {
	described := m.images[m.image].object()
	if systems := itemsOf(described.get("coordinateSystems")); len(systems) > 0 { // since OME-NGFF 0.6
		described = systems[0].object()
	}
	for _, axis := range itemsOf(described.get("axes")) {
		axes = append(axes, Axis{Name: cmp.Or(axis.object().get("name").text(), axis.text()), Type: axis.object().get("type").text()})
	}
	return axes
}

// Coarser returns the paths that the image lists after the array.
func (m *Multiscales) Coarser() (paths []string) {
	for _, dataset := range m.datasets[m.dataset+1:] {
		paths = append(paths, datasetPath(dataset))
	}
	return paths
}

// WithCoarser returns the group's document with other levels after the array, each made from the one before by a
// factor. The cells of a level lie at the centres of their windows if centred is set, and else at the first cells.
func (m *Multiscales) WithCoarser(paths []string, factor []int64, method string, centred bool) ([]byte, error) {
	datasets, image := slices.Clone(m.datasets[:m.dataset+1]), m.images[m.image].object()
	steps := itemsOf(datasets[m.dataset].object().get(transformationsField))
	place := placement{slices.Repeat([]float64{1}, len(factor)), make([]float64, len(factor))}
	place.transform(steps)
	for _, level := range paths {
		for axis, n := range factor {
			if centred {
				place.translation[axis] += place.scale[axis] * float64(n-1) / 2
			}
			place.scale[axis] *= float64(n)
		}
		dataset := new(object).set("path", quote(level))
		if len(steps) > 0 { // Before OME-NGFF 0.4 there are none.
			dataset.set(transformationsField, place.spell(level, steps[0].object()))
		}
		datasets = append(datasets, dataset.render(0))
	}
	if len(paths) > 0 && image.get("type").text() != method {
		image.set("type", quote(method)).set("metadata", nil) // That described the earlier method.
	}
	images := slices.Clone(m.images)
	images[m.image] = image.set("datasets", listOf(datasets...)).render(0)
	if m.holder.set(multiscalesField, listOf(images...)); m.holder != m.attributes {
		m.attributes.set("ome", m.holder.render(2))
	}
	if m.name == V3Document {
		m.fields.set("attributes", m.attributes.render(1))
	}
	return m.fields.document()
}

// placement says that a cell lies at its index*scale + translation.
type placement struct{ scale, translation []float64 }

func (p placement) transform(steps []value) {
	for _, step := range steps {
		fields := step.object()
		p.transform(itemsOf(fields.get("transformations")))
		kind := fields.get("type").text()
		numbers, _ := fields.get(kind).list(len(p.scale))
		for axis, spelled := range numbers {
			switch number, _ := spelled.float(); kind {
			case "scale":
				p.scale[axis], p.translation[axis] = p.scale[axis]*number, p.translation[axis]*number
			case "translation":
				p.translation[axis] += number
			}
		}
	}
}

// spell returns the transformations of a level, in the form that the first one of another level has.
func (p placement) spell(level string, like *object) value {
	steps := listOf(spellTransformation("scale", p.scale), spellTransformation("translation", p.translation))
	if like.get("output").isNull() {
		return steps
	}
	// Since OME-NGFF 0.6, a level has one transformation, which names what it leads from and to.
	input := quote(level)
	if like.get("input").isObject() {
		input = new(object).set("path", input).render(0)
	}
	return listOf(new(object).set("type", quote("sequence")).set("input", input).set("output", like.get("output")).set("transformations", steps).render(0))
}

func spellTransformation(kind string, numbers []float64) value {
	spelled := make([]value, len(numbers))
	for i, number := range numbers {
		if spelled[i] = strconv.AppendFloat(nil, number, 'g', -1, 64); !slices.ContainsFunc(spelled[i], func(c byte) bool { return c == '.' || c == 'e' }) {
			spelled[i] = append(spelled[i], ".0"...)
		}
	}
	return fmt.Appendf(nil, `{"type": %q, %[1]q: %s}`, kind, []byte(listOf(spelled...)))
}
