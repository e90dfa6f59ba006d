package zarr

import (
	"bytes"
	"encoding/json"
	"iter"
	"math"
	"math/big"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/zarrjournal/zarrjournal/fault"
)

// value is the text of a valid JSON value, or empty where there is none. Values stay text so that
// they are written back as they were spelled, with the bare NaN and Infinity that Python allows and
// encoding/json does not. Go's other JSON libraries refuse or skip those too, so this file finds where
// values start and end, and leaves checking the syntax and decoding strings to encoding/json.
type value []byte

const jsonSpace = " \t\r\n"

var nonFinite = [][]byte{[]byte("NaN"), []byte("Infinity"), []byte("-Infinity")}

func parseJSON(doc []byte) (value, error) {
	if len(doc) > MaxDocumentSize {
		return nil, fault.Invalid.Errorf("the document has %d bytes, and the limit is %d", len(doc), MaxDocumentSize)
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), doc)
	if err != nil {
		return nil, fault.Invalid.Errorf("the document is not text: %w", err)
	}
	strict, depth := bytes.Clone(text), 0
	for i := 0; i < len(text); i++ {
		switch text[i] {
		case '"':
			i += stringLength(text[i:]) - 1
		case '[', '{':
			if depth++; depth > maxJSONDepth {
				return nil, fault.Invalid.Errorf("the document is nested more than %d deep", maxJSONDepth)
			}
		case ']', '}':
			depth--
		case 'N', 'I', '-':
			for _, word := range nonFinite {
				if bytes.HasPrefix(text[i:], word) { // an empty list is valid in just the same places
					i += copy(strict[i:], "["+strings.Repeat(" ", len(word)-2)+"]") - 1
					break
				}
			}
		}
	}
	if !json.Valid(strict) {
		return nil, fault.Invalid.Errorf("the document is not valid JSON: %w", json.Unmarshal(strict, &struct{}{}))
	}
	return bytes.Trim(text, jsonSpace), nil
}

// stringLength returns the length of the quoted string that text starts with.
func stringLength(text []byte) int {
	for i := 1; i < len(text); i++ {
		switch text[i] {
		case '\\':
			i++
		case '"':
			return i + 1
		}
	}
	return len(text)
}

// parts yields the items of a list, or the keys and values of an object in turn.
func (v value) parts() iter.Seq[value] {
	return func(yield func(value) bool) {
		start, depth := 1, 0
		for i := 1; i < len(v); i++ {
			switch c := v[i]; c {
			case '"':
				i += stringLength(v[i:]) - 1
			case '[', '{':
				depth++
			case ']', '}', ',', ':':
				if depth == 0 {
					if part := bytes.Trim(v[start:i], jsonSpace); len(part) == 0 || !yield(part) {
						return
					}
					start = i + 1
				} else if c == ']' || c == '}' {
					depth--
				}
			}
		}
	}
}

func (v value) startsWith(c byte) bool { return len(v) > 0 && v[0] == c }
func (v value) isObject() bool         { return v.startsWith('{') }
func (v value) isList() bool           { return v.startsWith('[') }
func (v value) isString() bool         { return v.startsWith('"') }
func (v value) isNull() bool           { return len(v) == 0 || v.startsWith('n') }

// String returns the start of the value, for a message.
func (v value) String() string {
	if len(v) == 0 {
		return "(missing)"
	}
	const room = 200
	brief := strings.Join(strings.Fields(strings.ToValidUTF8(string(v[:min(len(v), room)]), "")), " ")
	if len(v) > room {
		brief += "..."
	}
	return brief
}

// list returns the items of a list, unless it is something else or has more than limit.
func (v value) list(limit int) (items []value, ok bool) {
	if !v.isList() {
		return nil, false
	}
	for item := range v.parts() {
		if len(items) == limit {
			return nil, false
		}
		items = append(items, item)
	}
	return items, true
}

// text returns the contents of a string, or else the value as it is spelled.
func (v value) text() string {
	var s string
	if !v.isString() || json.Unmarshal(v, &s) != nil {
		return string(v)
	}
	return s
}

// textOr is like text, with a default for null.
func (v value) textOr(fallback string) string {
	if v.isNull() {
		return fallback
	}
	return v.text()
}

// float reads a number, a quoted number or a bool.
func (v value) float() (float64, bool) {
	switch text := strings.TrimSpace(v.text()); text {
	case "true":
		return 1, true
	case "false":
		return 0, true
	default:
		f, err := strconv.ParseFloat(text, 64)
		return f, err == nil || math.IsInf(f, 0)
	}
}

// integer reads a whole number however it is spelled: 4, 4.0, "4".
func (v value) integer() (*big.Int, bool) {
	const longest = 64
	if text := v.text(); len(text) <= longest {
		if n, ok := new(big.Int).SetString(text, 10); ok {
			return n, true
		}
	}
	f, ok := v.float()
	if !ok || f != math.Trunc(f) || math.IsInf(f, 0) {
		return nil, false
	}
	n, _ := big.NewFloat(f).Int(nil)
	return n, true
}

// natural reads a whole number from 0 to limit.
func (v value) natural(limit int64) (int64, bool) {
	n, ok := v.integer()
	if !ok || !n.IsInt64() || n.Sign() < 0 || n.Int64() > limit {
		return 0, false
	}
	return n.Int64(), true
}

// axes reads one natural number for each axis.
func (v value) axes(what string) ([]int64, error) {
	items, ok := v.list(MaxDimensions)
	numbers := make([]int64, len(items))
	for axis := 0; ok && axis < len(items); axis++ {
		numbers[axis], ok = items[axis].natural(maxAxisLength)
	}
	if !ok {
		return nil, fault.Invalid.Errorf("%s %v is not a list of at most %d whole numbers from 0 to 2^62", what, v, MaxDimensions)
	}
	return numbers, nil
}

// equal compares as Python would after parsing, but keeps 1 and 1.0 apart and takes NaN for NaN.
func (v value) equal(other value) bool {
	switch {
	case bytes.Equal(v, other):
		return true
	case v.isObject() && other.isObject():
		return v.object().equal(other.object())
	case v.isList() && other.isList():
		return slices.EqualFunc(slices.Collect(v.parts()), slices.Collect(other.parts()), value.equal)
	case v.isString() || other.isString():
		return v.isString() && other.isString() && v.text() == other.text()
	case bytes.ContainsAny(v, ".eE") && bytes.ContainsAny(other, ".eE"):
		a, errA := strconv.ParseFloat(string(v), 64)
		b, errB := strconv.ParseFloat(string(other), 64)
		return errA == nil && errB == nil && math.Float64bits(a) == math.Float64bits(b)
	}
	return false
}

// quote returns a string as JSON.
func quote(s string) value {
	quoted, _ := json.Marshal(s) // cannot fail for a string
	return quoted
}

// listOf returns a list of items.
func listOf(items ...value) value {
	list := value{'['}
	for i, item := range items {
		if i > 0 {
			list = append(list, ", "...)
		}
		list = append(list, item...)
	}
	return append(list, ']')
}

func integerValue(n int64) value { return strconv.AppendInt(nil, n, 10) }

func axesValue(numbers []int64) value {
	items := make([]value, len(numbers))
	for axis, n := range numbers {
		items[axis] = integerValue(n)
	}
	return listOf(items...)
}
