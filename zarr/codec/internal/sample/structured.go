package sample

import (
	"bytes"
	"encoding/binary"
	"math/bits"
	"math/rand/v2"
)

// Generator makes inputs for fuzzing a compressor, much faster than [Mixed] does. Besides data of
// each [Kind], it aims at the corners of a format: lengths and distances near powers of two, and
// alphabets of any size and skew.
type Generator struct {
	r     *rand.Rand
	stock [][]byte // some data of each kind
	noise []byte
}

// NewGenerator returns a generator whose inputs depend only on the seed that each is asked with.
func NewGenerator() *Generator {
	const stockSize = 1 << 19
	g, r := &Generator{noise: make([]byte, 16*stockSize)}, rand.New(rand.NewPCG(0, 0))
	for _, kind := range Kinds() {
		g.stock = append(g.stock, kind.Bytes(r, stockSize))
	}
	for at := 0; at < len(g.noise); at += 8 {
		binary.LittleEndian.PutUint64(g.noise[at:], r.Uint64())
	}
	return g
}

// Length returns a number from 1 to most. All magnitudes are equally likely, and a third of the
// numbers lie near a small multiple of a power of two.
func Length(r *rand.Rand, most int) int {
	scale := 1 << r.IntN(bits.Len(uint(most)))
	n := scale + r.IntN(scale)
	if r.IntN(3) == 0 {
		reach := 1 << r.IntN(7)
		n = scale*(1+r.IntN(3)) + r.IntN(2*reach+1) - reach
	}
	return min(max(n, 1), most)
}

// Fill overwrites data with stretches of different structure.
func (g *Generator) Fill(r *rand.Rand, data []byte) {
	g.r = r
	longest := len(data)
	if r.IntN(2) == 0 {
		longest = max(Length(r, len(data)), len(data)/64)
	}
	structures := []func(data []byte, at int){g.measured, g.alphabet, g.cells, g.copies, g.copies, g.frames}
	for at := 0; at < len(data); {
		end := min(at+max(1+r.IntN(2*longest), Length(r, longest)), len(data))
		structures[r.IntN(len(structures))](data[:end], at)
		at = end
	}
}

// Each structure below fills data[at:], and may repeat what comes before.

func (g *Generator) measured(data []byte, at int) {
	g.draw(data[at:], g.stock[g.r.IntN(len(g.stock))])
}

// draw fills data with stretches of source.
func (g *Generator) draw(data, source []byte) {
	for len(data) > 0 {
		data = data[copy(data, source[g.r.IntN(len(source))&^7:]):]
	}
}

// alphabet draws bytes independently: evenly from a few or many values, or so unevenly that the
// rarest would need very long codes.
func (g *Generator) alphabet(data []byte, at int) {
	size, first, step, skew := Length(g.r, 256), g.r.IntN(2)*g.r.IntN(256), 1+2*g.r.IntN(2)*g.r.IntN(128), g.r.IntN(5)
	for i := at; i < len(data); i++ {
		word := g.r.Uint64()
		symbol := int(word>>48) * size >> 16
		switch skew {
		case 1:
			symbol = bits.TrailingZeros64(word) % size
		case 2:
			symbol = symbol >> 4 << 4 >> bits.TrailingZeros64(word)
		case 3:
			symbol = bits.TrailingZeros64(word)*(size/16+1) + symbol/16
		case 4: // each symbol has a frequency of its own
			for word>>8&(1<<(g.noise[first+int(uint8(word))]%11)-1) != 0 {
				word = g.r.Uint64()
			}
			symbol = int(uint8(word)) % size
		}
		data[i] = byte(first + symbol*step)
	}
}

// cells is a random walk in cells of any size, with noise in the low bits.
func (g *Generator) cells(data []byte, at int) {
	size := []int{1, 2, 2, 3, 4, 4, 4, 8, 8}[g.r.IntN(9)]
	noise, stride, value := uint64(1)<<g.r.IntN(8*size)-1, uint64(1)<<g.r.IntN(8)-1, g.r.Uint64()>>g.r.IntN(64)
	var cell [8]byte
	for ; at < len(data); at += size {
		word := g.r.Uint64()
		value += word>>56&stride - stride/2
		binary.LittleEndian.PutUint64(cell[:], value^word&noise)
		copy(data[at:], cell[:size])
	}
}

// copies alternates new bytes with repeats. Each of the three numbers that describe a step is either
// fixed or drawn anew.
func (g *Generator) copies(data []byte, at int) {
	number := func(most int) func() int {
		bound := Length(g.r, most)
		if g.r.IntN(4) == 0 {
			return func() int { return bound }
		}
		return func() int { return Length(g.r, bound) }
	}
	scale := []int{8, 64, 1 << 10, 1 << 18}[g.r.IntN(4)]
	run, length, distance := number(scale), number(scale), number(2*len(data))
	source := g.noise
	switch g.r.IntN(6) {
	case 0, 1:
		source = g.stock[g.r.IntN(len(g.stock))]
	case 2:
		source = bytes.Repeat([]byte{byte(g.r.Uint32())}, 64)
	}
	for at < len(data) {
		end := min(max(at+run()-1, 1), len(data))
		g.draw(data[at:end], source)
		at = min(end+2+length(), len(data))
		repeat(data[:at], end, min(distance(), end))
	}
}

// frames repeats a stretch, and changes some bytes each time.
func (g *Generator) frames(data []byte, at int) {
	period, spacing := Length(g.r, len(data)), Length(g.r, 1<<12)
	if period > at {
		g.measured(data[:period], at)
		at = period
	}
	for at < len(data) {
		end := min(at+1+g.r.IntN(2*spacing), len(data))
		repeat(data[:end], at, period)
		data[end-1], at = byte(g.r.Uint32()), end
	}
}

// repeat fills data[at:] with what stands a distance before each byte.
func repeat(data []byte, at, distance int) {
	for from := at - distance; at < len(data); {
		at += copy(data[at:], data[from:at])
	}
}
