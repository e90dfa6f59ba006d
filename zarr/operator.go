package zarr

import (
	"math"
	"slices"
	"unsafe"

	"github.com/x448/float16"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Operator says how a written value combines with the one that its cell holds. The empty one replaces it.
type Operator string

// The operators work as NumPy's add, maximum and minimum do: integers wrap around, and NaN and NaT spread.
const (
	Add Operator = "add"
	Max Operator = "max"
	Min Operator = "min"
)

// Combiner applies an operator to two equally long runs of cells, and leaves the results in the first.
type Combiner func(cells, values []byte)

// Combiner returns an operator's arithmetic for the array's type, or says why it has none.
func (a *Array) Combiner(operator Operator) (Combiner, error) {
	kind, size := a.cell.kind, a.Type.Size
	switch {
	case operator != Add && operator != Max && operator != Min:
		return nil, fault.Invalid.Errorf("values combine by %q, %q or %q, and not by %q", Add, Max, Min, operator)
	case operator == Add && kind == 'b':
		return nil, fault.Invalid.Errorf("booleans cannot be added: combine them by %q, or count in an array of int32", Max)
	case operator == Add && (kind == 'i' || kind == 'u') && size < 4:
		// The sum is only known once the write is merged, which is too late to refuse it.
		return nil, fault.Invalid.Errorf("sums of %s could overflow unnoticed: add in an array of floats, or of integers with 32 bits or more", a.Type.Name)
	case operator == Add && kind == 'M':
		return nil, fault.Invalid.Errorf("dates cannot be added to each other: combine them by %q or %q", Max, Min)
	case kind == 'm' || kind == 'M':
		return pairwise(onTimes(operator)), nil
	}
	if combiner := combiners[a.Type.Name]; combiner != nil {
		return combiner(operator), nil
	}
	return nil, fault.Invalid.Errorf("only numbers, booleans and times combine, and not cells of type %s", a.Type.Name)
}

// FillsWithNaN reports whether the fill value is NaN or NaT, which every operator would spread.
func (a *Array) FillsWithNaN() bool {
	switch kind := a.cell.kind; kind {
	case 'm', 'M':
		return loadWord(a.Fill, 8) == notATime
	case 'f', 'c':
		size := wordSize(kind, a.Type.Size)
		for part := range slices.Chunk(a.Fill, size) {
			if math.IsNaN(floatOf(loadWord(part, size), size)) {
				return true
			}
		}
	}
	return false
}

var combiners = map[string]func(Operator) Combiner{
	"bool": onReals[uint8],
	"int8": onReals[int8], "int16": onReals[int16], "int32": onReals[int32], "int64": onReals[int64],
	"uint8": onReals[uint8], "uint16": onReals[uint16], "uint32": onReals[uint32], "uint64": onReals[uint64],
	"float16": onHalves, "float32": onReals[float32], "float64": onReals[float64],
	"complex64": onComplex[float32], "complex128": onComplex[float64],
}

type realNumber interface {
	int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64 | float32 | float64
}

// viewAs shares the memory of cells. They are little-endian, as every supported machine is.
func viewAs[T any](cells []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(cells))), len(cells)/int(unsafe.Sizeof(*new(T))))
}

// onReals has a loop for each operator, since a call for each cell would take several times as long.
func onReals[T realNumber](operator Operator) Combiner {
	return func(cells, values []byte) {
		from := viewAs[T](values)
		to := viewAs[T](cells)[:len(from)]
		switch operator {
		case Add:
			for i, value := range from {
				to[i] += value
			}
		case Max:
			for i, value := range from {
				to[i] = max(to[i], value)
			}
		case Min:
			for i, value := range from {
				to[i] = min(to[i], value)
			}
		}
	}
}

func pairwise[T any](combine func(cell, value T) T) Combiner {
	return func(cells, values []byte) {
		to := viewAs[T](cells)
		for i, value := range viewAs[T](values) {
			to[i] = combine(to[i], value)
		}
	}
}

func apply[T realNumber](operator Operator, cell, value T) T {
	switch operator {
	case Add:
		return cell + value
	case Max:
		return max(cell, value)
	}
	return min(cell, value)
}

// onHalves computes in float32 and rounds each result, as NumPy does.
func onHalves(operator Operator) Combiner {
	return pairwise(func(cell, value float16.Float16) float16.Float16 {
		return float16.Fromfloat32(apply(operator, cell.Float32(), value.Float32()))
	})
}

func onTimes(operator Operator) func(cell, value int64) int64 {
	return func(cell, value int64) int64 {
		if uint64(cell) == notATime || uint64(value) == notATime {
			return min(cell, value)
		}
		return apply(operator, cell, value)
	}
}

// onComplex orders numbers by their real parts and then by their imaginary ones. The first with a NaN wins.
func onComplex[T float32 | float64](operator Operator) Combiner {
	if operator == Add {
		return onReals[T](Add)
	}
	hasNaN := func(z [2]T) bool { return math.IsNaN(float64(z[0])) || math.IsNaN(float64(z[1])) }
	less := func(a, b [2]T) bool { return a[0] < b[0] || a[0] == b[0] && a[1] < b[1] }
	return pairwise(func(cell, value [2]T) [2]T {
		if !hasNaN(cell) && (hasNaN(value) || operator == Max && less(cell, value) || operator == Min && less(value, cell)) {
			return value
		}
		return cell
	})
}
