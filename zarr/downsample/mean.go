package downsample

import (
	"encoding/binary"
	"math"
	"math/bits"
	"slices"
	"unsafe"
)

// floatMean adds a window's cells in C order and in their own type, which decides how the sum rounds.
func floatMean[T float](dst, src []byte, lines []int, width int) {
	sums := startWith(dst, T(math.Copysign(0, -1)))
	for _, line := range lines {
		addWindows(sums, cells[T](src[line:]), width)
	}
	for i := range sums {
		sums[i] /= T(len(lines) * width)
	}
}

func addWindows[Sum, T number](sums []Sum, line []T, width int) {
	if width == 2 {
		for i, pair := range unsafe.Slice((*[2]T)(line[:2*len(sums)]), len(sums)) {
			sums[i] = sums[i] + Sum(pair[0]) + Sum(pair[1])
		}
		return
	}
	for i, sum := range sums {
		for _, cell := range line[i*width:][:width] {
			sum += Sum(cell)
		}
		sums[i] = sum
	}
}

func complexMean[T float](dst, src []byte, lines []int, width int) {
	sums := startWith(dst, T(math.Copysign(0, -1)))
	for _, line := range lines {
		for i, part := range cells[T](src[line:])[:len(sums)*width] {
			sums[i/2/width*2+i%2] += part
		}
	}
	for i := range sums {
		sums[i] /= T(len(lines) * width)
	}
}

// integerMean is for cells of up to 32 bits, whose sums fit in 64.
func integerMean[T integer](dst, src []byte, lines []int, width int) {
	var room [64]int64
	count, done := int64(len(lines)*width), 0
	shift := bits.TrailingZeros64(uint64(count))
	for row := range slices.Chunk(cells[T](dst), len(room)) {
		sums := room[:len(row)]
		clear(sums)
		for _, line := range lines {
			addWindows(sums, cells[T](src[line:])[done*width:], width)
		}
		for i, sum := range sums {
			floor := sum >> shift
			if count != 1<<shift {
				floor = sum/count + (sum%count)>>63
			}
			if 2*(sum-floor*count)+floor&1 > count {
				floor++
			}
			row[i] = T(floor)
		}
		done += len(row)
	}
}

// wideMean is for cells of 64 bits. Flipping the sign bit turns signed ones into unsigned ones of the same order and parity.
func wideMean(sign uint64) kernel {
	return func(dst, src []byte, lines []int, width int) {
		row, count := cells[uint64](dst), uint64(len(lines)*width)
		for i := range row {
			var high, low, carry uint64
			for _, line := range lines {
				for _, cell := range cells[uint64](src[line:])[i*width:][:width] {
					low, carry = bits.Add64(low, cell^sign, 0)
					high += carry
				}
			}
			floor, rest := bits.Div64(high, low, count)
			if 2*rest+floor&1 > count {
				floor++
			}
			row[i] = floor ^ sign
		}
	}
}

// quickly speeds up the mean of most images: windows of 2×2 or 2×2×2 small integers.
func quickly[T int8 | int16 | uint8 | uint16](mean kernel) kernel {
	return func(dst, src []byte, lines []int, width int) {
		if width == 2 && (len(lines) == 2 || len(lines) == 4) {
			done := meanByVectors(dst, src, lines, int(unsafe.Sizeof(T(0))), ^T(0) < 0)
			if words := len(dst) &^ 3; words > done {
				meanByWords[T](dst[done:words], src[2*done:], lines)
				done = words
			}
			dst, src = dst[done:], src[2*done:]
		}
		if len(dst) > 0 {
			mean(dst, src, lines, width)
		}
	}
}

// meanByWords reads 8 bytes of each line at a time. Each pair of cells in them becomes a lane that holds its window's sum.
func meanByWords[T int8 | int16 | uint8 | uint16](dst, src []byte, lines []int) {
	cellBits, ones := uint(16), uint64(0x0000_0001_0000_0001) // ones has the lowest bit of each lane
	if unsafe.Sizeof(T(0)) == 1 {
		cellBits, ones = 8, 0x0001_0001_0001_0001
	}
	lowCells, signs := ones<<cellBits-ones, uint64(0)
	if ^T(0) < 0 {
		signs = (ones | ones<<cellBits) << (cellBits - 1) // See wideMean.
	}
	pairs := func(word [8]byte) uint64 {
		unsigned := binary.LittleEndian.Uint64(word[:]) ^ signs
		return unsigned&lowCells + unsigned>>cellBits&lowCells
	}
	rounded := func(sums uint64, shift uint) uint32 {
		means := (sums + ones<<(shift-1) - ones + sums>>shift&ones) >> shift & lowCells
		if cellBits == 8 {
			means = (means | means>>8) & 0x0000_ffff_0000_ffff
		}
		return uint32(means|means>>16) ^ uint32(signs)
	}
	row := cells[[4]byte](dst)
	a, b := cells[[8]byte](src[lines[0]:])[:len(row)], cells[[8]byte](src[lines[1]:])[:len(row)]
	if len(lines) == 2 {
		for i := range row {
			binary.LittleEndian.PutUint32(row[i][:], rounded(pairs(a[i])+pairs(b[i]), 2))
		}
		return
	}
	c, d := cells[[8]byte](src[lines[2]:])[:len(row)], cells[[8]byte](src[lines[3]:])[:len(row)]
	for i := range row {
		binary.LittleEndian.PutUint32(row[i][:], rounded(pairs(a[i])+pairs(b[i])+pairs(c[i])+pairs(d[i]), 3))
	}
}
