package quickzstd

import "math"

// histogram counts the bytes of at most one block.
type histogram [256]uint32

// sampleRun is how many neighbouring bytes a sample takes at a time: whole cells of any usual size.
const sampleRun = 48

// count counts the first sampleRun bytes in every step.
func (h *histogram) count(data []byte, step int) {
	var lanes [4]histogram // so that equal neighbours need not wait for each other
	for ; len(data) >= sampleRun; data = data[min(step, len(data)):] {
		run := (*[sampleRun]byte)(data)
		for i := 0; i <= sampleRun-8; i += 8 {
			lanes[0][run[i]]++
			lanes[1][run[i+1]]++
			lanes[2][run[i+2]]++
			lanes[3][run[i+3]]++
			lanes[0][run[i+4]]++
			lanes[1][run[i+5]]++
			lanes[2][run[i+6]]++
			lanes[3][run[i+7]]++
		}
	}
	for _, value := range data {
		lanes[0][value]++
	}
	for value := range h {
		h[value] = lanes[0][value] + lanes[1][value] + lanes[2][value] + lanes[3][value]
	}
}

// sample counts about size bytes from all over data.
func (h *histogram) sample(data []byte, size int) {
	h.count(data, sampleRun*(len(data)/size|1)) // an odd multiple does not lock onto rows
}

func (h *histogram) distinct() (n int) {
	for _, count := range h {
		n += int(min(count, 1))
	}
	return n
}

// bitsPerByte estimates the mean width of a prefix code.
func (h *histogram) bitsPerByte() float32 {
	var total uint32
	for _, count := range h {
		total += count
	}
	var bits float32
	all := roughLog2(float32(total))
	for _, count := range h {
		if count > 0 {
			width := all - roughLog2(float32(count))
			if width < 1 {
				width = 1
			}
			bits += float32(count) * width
		}
	}
	return bits / float32(total)
}

// roughLog2 bends the straight line that a float's own bits draw between powers of two.
func roughLog2(x float32) float32 {
	const one = 1 << 23
	bits := math.Float32bits(x)
	fraction := float32(bits%one) / one
	return float32(int(bits/one)-127) + fraction + 0.346*fraction*(1-fraction)
}

// sorted returns count<<8 | byte for the bytes that occur, in rising order.
func (h *histogram) sorted(space *[256]uint32) []uint32 {
	const digitBits, digits = 6, 1 << 6
	var spare [256]uint32
	n := 0
	for value, count := range h {
		spare[uint8(n)] = count<<8 | uint32(value)
		n += int(min(count, 1))
	}
	from, to := spare[:n], space[:n]
	for shift := 8; shift < 8+3*digitBits; shift += digitBits { // a radix sort has no branch to mispredict
		var next [digits]uint16
		for _, entry := range from {
			next[entry>>shift%digits]++
		}
		first := uint16(0)
		for digit, count := range next {
			next[digit], first = first, first+count
		}
		for _, entry := range from {
			digit := entry >> shift % digits
			to[next[digit]] = entry
			next[digit]++
		}
		from, to = to, from
	}
	return space[:n]
}
