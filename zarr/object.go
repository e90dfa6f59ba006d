package zarr

import (
	"iter"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
)

// object is a JSON object that keeps the order and the spelling of its members. The zero one is empty.
type object struct {
	members []member
	places  map[string]int
}

type member struct {
	name       string
	key, value value // the value is empty once removed
}

func parseObject(doc []byte) (*object, error) {
	v, err := parseJSON(doc)
	if err != nil {
		return nil, err
	}
	if !v.isObject() {
		return nil, fault.Invalid.Errorf("the document is %v, not a JSON object", v)
	}
	return v.object(), nil
}

// object returns the members of v: none unless it is an object. Of a repeated key the last counts.
func (v value) object() *object {
	o := &object{}
	if !v.isObject() {
		return o
	}
	var key value
	for part := range v.parts() {
		if key == nil {
			key = part
			continue
		}
		o.put(member{key.text(), key, part})
		key = nil
	}
	return o
}

func (o *object) member(name string) member {
	if place, ok := o.places[name]; ok {
		return o.members[place]
	}
	return member{name: name}
}

func (o *object) get(name string) value { return o.member(name).value }

// set adds, replaces or, given nil, removes a member.
func (o *object) set(name string, v value) *object {
	o.put(member{name, quote(name), v})
	return o
}

func (o *object) put(m member) {
	if place, ok := o.places[m.name]; ok {
		o.members[place].value = m.value
		return
	}
	if len(m.value) == 0 {
		return
	}
	if o.places == nil {
		o.places = map[string]int{}
	}
	o.places[m.name], o.members = len(o.members), append(o.members, m)
}

func (o *object) all() iter.Seq2[string, value] {
	return func(yield func(string, value) bool) {
		for _, m := range o.members {
			if len(m.value) > 0 && !yield(m.name, m.value) {
				return
			}
		}
	}
}

// differences yields the names of the members that are not the same in both.
func (o *object) differences(other *object) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name, v := range other.all() {
			if !v.equal(o.get(name)) && !yield(name) {
				return
			}
		}
		for name := range o.all() {
			if len(other.get(name)) == 0 && !yield(name) {
				return
			}
		}
	}
}

func (o *object) equal(other *object) bool {
	for range o.differences(other) {
		return false
	}
	return true
}

// render spells the object, one member a line, for a place at some depth in a document.
func (o *object) render(depth int) value {
	text, newline := value{'{'}, "\n"+strings.Repeat("  ", depth)
	for _, m := range o.members {
		if len(m.value) == 0 {
			continue
		}
		if len(text) > 1 {
			text = append(text, ',')
		}
		text = append(append(text, newline...), "  "...)
		text = append(append(append(text, m.key...), ": "...), m.value...)
	}
	if len(text) > 1 {
		text = append(text, newline...)
	}
	return append(text, '}')
}

// document renders the object as a whole document, and refuses one that could not be read again.
func (o *object) document() ([]byte, error) { return parseJSON(o.render(0)) }

// extension is a codec, data type, grid or key encoding: a name with settings.
type extension struct {
	name   string
	config *object
}

// extension reads the v3 form: a name, or an object with a name and a configuration.
func (v value) extension() extension {
	if !v.isObject() {
		return extension{v.text(), &object{}}
	}
	o := v.object()
	return extension{o.get("name").text(), o.get("configuration").object()}
}
