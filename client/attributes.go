package client

import (
	"bytes"
	"context"
	"encoding/json"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// Attributes returns the attributes of a group or an array. Each number is a [json.Number], which
// keeps large integers exact, and may be the NaN or Infinity that Python writes.
func (t *Tree) Attributes(ctx context.Context, path string) (map[string]any, error) {
	node, err := t.readAttributes(ctx, path)
	if err != nil {
		return nil, err
	}
	attributes := map[string]any{}
	for name, raw := range node.attributes {
		var value any
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.UseNumber()
		if err := decoder.Decode(&value); err != nil {
			return nil, err
		}
		attributes[name] = unmaskValue(value)
	}
	return attributes, nil
}

// SetAttributes sets some attributes of a group or an array, and removes those that are named after
// them. Others stay, whoever sets them meanwhile. If another writer changes the same one at the same
// time, one of the two fails with [fault.Conflict].
func (t *Tree) SetAttributes(ctx context.Context, path string, set map[string]any, remove ...string) error {
	node, err := t.readAttributes(ctx, path)
	if err != nil {
		return err
	}
	before, err := node.render()
	if err != nil {
		return err
	}
	for name, value := range set {
		if node.attributes[name], err = json.Marshal(value); err != nil {
			return fault.Invalid.Errorf("attribute %q is not JSON: %w", name, err)
		}
	}
	for _, name := range remove {
		delete(node.attributes, name)
	}
	after, err := node.render()
	if err != nil {
		return err
	}
	// Merging, unlike a map, keeps the order and spelling of all that is not changed.
	if after, err = zarr.MergeDocument(node.name, before, after, node.data); err != nil {
		return err
	}
	_, err = t.Apply(ctx, documentOp(&api.PutDocument{
		Key: node.key, Document: after, Mode: api.PutDocument_MODE_MERGE, Base: node.data, Generation: node.generation,
	}))
	return err
}

// attributed is the document that holds a node's attributes.
type attributed struct {
	document
	name, key string
	// fields are those of a zarr.json. In .zattrs the attributes are all there is.
	fields, attributes map[string]json.RawMessage
}

func (t *Tree) readAttributes(ctx context.Context, path string) (node attributed, err error) {
	if path, err = cleanPath(path); err != nil {
		return node, err
	}
	if node.name, node.document, err = t.node(ctx, path); err != nil {
		return node, err
	} else if !node.found {
		return node, fault.NotFound.Errorf("there is no group or array at %q", "/"+path)
	}
	if node.name != zarr.V3Document {
		own, err := t.source.document(ctx, keyOf(path, zarr.V2Attributes))
		if err != nil {
			return node, err
		}
		node.name, node.data = zarr.V2Attributes, own.data
	}
	node.key = keyOf(path, node.name)
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), node.data)
	if text = mask(text); err == nil && node.name == zarr.V3Document {
		err = json.Unmarshal(text, &node.fields)
		text = node.fields["attributes"]
	}
	if err == nil && len(text) > 0 {
		err = json.Unmarshal(text, &node.attributes)
	}
	if err != nil {
		return node, fault.Damaged.Errorf("the attributes in %s are not a JSON object: %w", node.key, err)
	}
	if node.attributes == nil {
		node.attributes = map[string]json.RawMessage{}
	}
	return node, nil
}

func (a attributed) render() (text []byte, err error) {
	if text, err = json.Marshal(a.attributes); err == nil && a.fields != nil {
		a.fields["attributes"] = text
		text, err = json.Marshal(a.fields)
	}
	return masked.ReplaceAll(text, []byte("$1")), err
}

// Python writes bare NaN and Infinity, which encoding/json refuses, so they pass through it as marked strings.
const maskMark = "\x00bare "

var (
	stringOrBare = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|NaN|-?Infinity`)
	masked       = regexp.MustCompile(`"\\u0000bare (NaN|-?Infinity)"`)
)

func mask(text []byte) []byte {
	return stringOrBare.ReplaceAllFunc(text, func(token []byte) []byte {
		if token[0] != '"' {
			token, _ = json.Marshal(maskMark + string(token)) // cannot fail for a string
		}
		return token
	})
}

func unmaskValue(value any) any {
	switch value := value.(type) {
	case string:
		if word, bare := strings.CutPrefix(value, maskMark); bare {
			return json.Number(word)
		}
	case []any:
		for i, item := range value {
			value[i] = unmaskValue(item)
		}
	case map[string]any:
		for name, item := range value {
			value[name] = unmaskValue(item)
		}
	}
	return value
}
