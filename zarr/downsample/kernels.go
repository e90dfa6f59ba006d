package downsample

import (
	"math"
	"slices"
	"unsafe"

	"github.com/x448/float16"
)

// kernel fills a row of a level. The row's windows lie side by side in some lines of src, each of which starts at an
// offset in bytes, and a window takes width cells of each line.
type kernel func(dst, src []byte, lines []int, width int)

type (
	integer interface {
		int8 | int16 | int32 | int64 | uint8 | uint16 | uint32 | uint64
	}
	float  interface{ float32 | float64 }
	number interface{ integer | float }
)

// kernels has them by type and by method.
var kernels = map[string]map[string]kernel{
	"bool":       ordered[uint8](quickly[uint8](integerMean[uint8]), 0, 1),
	"uint8":      ordered[uint8](quickly[uint8](integerMean[uint8]), 0, math.MaxUint8),
	"uint16":     ordered[uint16](quickly[uint16](integerMean[uint16]), 0, math.MaxUint16),
	"uint32":     ordered[uint32](integerMean[uint32], 0, math.MaxUint32),
	"uint64":     ordered[uint64](wideMean(0), 0, math.MaxUint64),
	"int8":       ordered[int8](quickly[int8](integerMean[int8]), math.MinInt8, math.MaxInt8),
	"int16":      ordered[int16](quickly[int16](integerMean[int16]), math.MinInt16, math.MaxInt16),
	"int32":      ordered[int32](integerMean[int32], math.MinInt32, math.MaxInt32),
	"int64":      ordered[int64](wideMean(1<<63), math.MinInt64, math.MaxInt64),
	"float16":    halved(floats[float32]()),
	"float32":    floats[float32](),
	"float64":    floats[float64](),
	"complex64":  {Mean: complexMean[float32]},
	"complex128": {Mean: complexMean[float64]},
}

func kernelOf(dataType, method string) kernel { return kernels[dataType][method] }

func ordered[T number](mean kernel, least, greatest T) map[string]kernel {
	return map[string]kernel{Mean: mean, Mode: mode[T], Max: greatestOf(least), Min: leastOf(greatest)}
}

func floats[T float]() map[string]kernel {
	return ordered(floatMean[T], T(math.Inf(-1)), T(math.Inf(1)))
}

// cells returns bytes as cells. All supported machines are little-endian, as blocks are.
func cells[T any](data []byte) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(unsafe.SliceData(data))), len(data)/int(unsafe.Sizeof(*new(T))))
}

func greatestOf[T number](least T) kernel {
	return func(dst, src []byte, lines []int, width int) {
		row := startWith(dst, least)
		for _, line := range lines {
			from := cells[T](src[line:])
			for i, best := range row {
				for _, cell := range from[i*width:][:width] {
					if cell > best {
						best = cell
					}
				}
				row[i] = best
			}
		}
	}
}

func leastOf[T number](greatest T) kernel {
	return func(dst, src []byte, lines []int, width int) {
		row := startWith(dst, greatest)
		for _, line := range lines {
			from := cells[T](src[line:])
			for i, best := range row {
				for _, cell := range from[i*width:][:width] {
					if cell < best {
						best = cell
					}
				}
				row[i] = best
			}
		}
	}
}

func startWith[T number](dst []byte, value T) []T {
	row := cells[T](dst)
	for i := range row {
		row[i] = value
	}
	return row
}

func mode[T number](dst, src []byte, lines []int, width int) {
	var room [64]T
	row, window := cells[T](dst), room[:0]
	for i := range row {
		window = window[:0]
		first, agreeing := cells[T](src)[i*width], 0
		for _, line := range lines {
			for _, cell := range cells[T](src[line:])[i*width:][:width] {
				if window = append(window, cell); cell == first {
					agreeing++
				}
			}
		}
		// Most windows of labels have a majority, and need no sorting.
		if row[i] = first; 2*agreeing <= len(window) {
			row[i] = mostFrequent(window)
		}
	}
}

// mostFrequent returns NaN only if the window holds no number.
func mostFrequent[T number](window []T) T {
	slices.Sort(window)
	nans := 0
	for nans < len(window) && math.IsNaN(float64(window[nans])) {
		nans++
	}
	best, longest := window[0], 0
	for start, end := nans, nans; start < len(window); start = end {
		for end < len(window) && window[end] == window[start] {
			end++
		}
		if end-start > longest {
			best, longest = window[start], end-start
		}
	}
	return best
}

// halved returns the kernels for float16, which work in float32.
func halved(single map[string]kernel) map[string]kernel {
	half := map[string]kernel{}
	for method, reduce := range single {
		half[method] = func(dst, src []byte, lines []int, width int) {
			row := cells[float16.Float16](dst)
			wideLines, lineSize := make([]int, len(lines)), 4*len(row)*width
			wideDst, wideSrc := make([]byte, 4*len(row)), make([]byte, len(lines)*lineSize)
			for n, line := range lines {
				wideLines[n] = n * lineSize
				for i, cell := range cells[float16.Float16](src[line:])[:len(row)*width] {
					cells[float32](wideSrc[n*lineSize:])[i] = cell.Float32()
				}
			}
			reduce(wideDst, wideSrc, wideLines, width)
			for i, cell := range cells[float32](wideDst) {
				row[i] = float16.Fromfloat32(cell)
			}
		}
	}
	return half
}
