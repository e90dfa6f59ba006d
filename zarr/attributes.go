package zarr

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Attributes returns those in a zarr.json or a .zattrs, which may be empty. Each number is a
// [json.Number], which keeps large integers exact, and may be the NaN or Infinity that Python writes.
func Attributes(name string, doc []byte) (map[string]any, error) {
	_, attributes, err := parseAttributes(name, doc)
	if err != nil {
		return nil, err
	}
	return attributes.decode(), nil
}

// WithAttributes returns a zarr.json or a .zattrs with some attributes set, and then some removed.
// All else keeps its order and its spelling.
func WithAttributes(name string, doc []byte, set map[string]any, remove ...string) ([]byte, error) {
	fields, attributes, err := parseAttributes(name, doc)
	if err != nil {
		return nil, err
	}
	for _, attribute := range slices.Sorted(maps.Keys(set)) {
		text, err := json.Marshal(set[attribute])
		if err != nil {
			return nil, fault.Invalid.Errorf("attribute %q is not JSON: %w", attribute, err)
		}
		attributes.set(attribute, text)
	}
	for _, attribute := range remove {
		attributes.set(attribute, nil)
	}
	if name == V3Document {
		fields.set("attributes", attributes.render(1))
	}
	return fields.document()
}

// parseAttributes returns a document's fields and its attributes, which in a .zattrs are the same object.
func parseAttributes(name string, doc []byte) (fields, attributes *object, err error) {
	if fields, err = parseOptional(doc); err != nil {
		return nil, nil, fault.Damaged.Errorf("%s", err.Error())
	}
	if name != V3Document {
		return fields, fields, nil
	}
	spelled := fields.get("attributes")
	if !spelled.isObject() && !spelled.isNull() {
		return nil, nil, fault.Damaged.Errorf("the attributes are %v, not a JSON object", spelled)
	}
	return fields, spelled.object(), nil
}

func (o *object) decode() map[string]any {
	members := map[string]any{}
	for name, v := range o.all() {
		members[name] = v.decode()
	}
	return members
}

// decode returns what encoding/json would, with each number as a [json.Number].
func (v value) decode() any {
	switch {
	case v.isObject():
		return v.object().decode()
	case v.isList():
		items := []any{}
		for item := range v.parts() {
			items = append(items, item.decode())
		}
		return items
	case v.isString():
		return v.text()
	case v.isNull():
		return nil
	case v.startsWith('t'), v.startsWith('f'):
		return v.startsWith('t')
	}
	return json.Number(v)
}
