package zarr

import (
	"bytes"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
)

// MergeDocument applies to current what changed between base and changed: field by field, and within
// the attributes one by one. An empty base or current means that there was or is no document.
//
// It is a conflict if current has given the same field or attribute another value, or if both have
// changed the shape, even alike: each of two appends would take the new cells for its own.
// Consolidated metadata is derived, so it never conflicts.
func MergeDocument(name string, base, changed, current []byte) ([]byte, error) {
	var m merge
	var err error
	if m.changed, err = parseObject(changed); err != nil {
		return nil, err
	}
	if name == V2Consolidated || len(current) == 0 && (name != V2Attributes || len(base) == 0) || bytes.Equal(base, current) {
		return changed, nil
	}
	if m.base, err = parseOptional(base); err != nil {
		return nil, err
	}
	if m.current, err = parseOptional(current); err != nil {
		return nil, err
	}
	if name == V2Attributes {
		err = m.attributes()
	} else {
		err = m.fields(name)
	}
	if err != nil {
		return nil, err
	}
	if !m.touched && len(current) > 0 {
		return current, nil
	}
	return m.current.document()
}

func parseOptional(doc []byte) (*object, error) {
	if len(doc) == 0 {
		return &object{}, nil
	}
	return parseObject(doc)
}

// merge changes current in place.
type merge struct {
	base, changed, current *object
	touched                bool
}

func (m *merge) take(name string) {
	m.current.put(m.changed.member(name))
	m.touched = true
}

// apply carries over the change of one member, unless current has changed it too.
func (m *merge) apply(what, name string) error {
	switch now := m.current.get(name); {
	case now.equal(m.changed.get(name)):
	case now.equal(m.base.get(name)):
		m.take(name)
	default:
		return m.conflict(what, name)
	}
	return nil
}

func (m *merge) conflict(what, name string) error {
	return fault.Conflict.Errorf("another writer has changed %s %q to %v: open the node again, and retry", what, name, m.current.get(name))
}

func (m *merge) attributes() error {
	for name := range m.base.differences(m.changed) {
		if err := m.apply("attribute", name); err != nil {
			return err
		}
	}
	return nil
}

func (m *merge) fields(document string) error {
	// Writers spell one layout in many ways, and that is no change.
	keptLayout, reachedLayout := sameLayout(document, m.base, m.current), sameLayout(document, m.changed, m.current)
	before, _ := parseArray(document, m.current) // halfway through, it may not parse
	for name := range m.base.differences(m.changed) {
		was, now, isLayout := m.base.get(name), m.current.get(name), slices.Contains(layoutFields, name)
		var err error
		switch {
		case name == consolidatedField:
			if !was.isNull() || !m.changed.get(name).isNull() {
				m.take(name)
			}
		case name == "attributes":
			inner := merge{base: was.object(), changed: m.changed.get(name).object(), current: now.object()}
			if err = inner.attributes(); inner.touched {
				m.current.set(name, inner.current.render(1))
				m.touched = true
			}
		case name == "shape" && !was.isNull() && !agreeInShape(was, now):
			err = m.conflict("field", name)
		case name == gridField && keptLayout && sameLayout(document, m.base, m.changed):
			err = m.grid(document, before)
		case isLayout && keptLayout, name == "shape" && !was.isNull():
			m.take(name)
		case isLayout && reachedLayout:
		case was.isNull() && now.isNull():
			m.take(name)
		default:
			err = m.apply("field", name)
		}
		if err != nil {
			return err
		}
	}
	if !m.changed.get(consolidatedField).isNull() && m.current.get(consolidatedField).isNull() {
		m.take(consolidatedField)
	}
	return nil
}

// grid carries over the chunks that a resize added to a rectilinear grid, and keeps those of others.
func (m *merge) grid(document string, current *Array) error {
	changed, _ := parseArray(document, m.changed)
	switch {
	case changed.Chunks == nil || changed.Chunks.extends(current.Chunks):
		m.take(gridField)
	case !current.Chunks.extends(changed.Chunks):
		return m.conflict("field", gridField)
	}
	return nil
}

func agreeInShape(x, y value) bool {
	a, errA := parseShape(x)
	b, errB := parseShape(y)
	return errA == nil && errB == nil && slices.Equal(a, b)
}
