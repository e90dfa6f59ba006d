// Package sample makes seeded data of many kinds, for the tests of the codecs.
package sample

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
)

// Kind appends the i-th cell of its kind of data.
type Kind struct {
	Name string
	cell func(data []byte, i int, r *rand.Rand) []byte
}

// Bytes returns size bytes of this kind.
func (k Kind) Bytes(r *rand.Rand, size int) []byte {
	data := make([]byte, 0, size)
	for i := 0; len(data) < size; i++ {
		data = k.cell(data, i, r)
	}
	return data[:size:size]
}

// wave is a field with rows of 512 cells, between 0 and 1.
func wave(i int, r *rand.Rand, noise float64) float64 {
	return 0.5 + 0.2*math.Sin(float64(i%512)/17) + 0.2*math.Sin(float64(i/512)/26) + noise*r.NormFloat64()
}

// Kinds returns all the kinds.
func Kinds() []Kind {
	le := binary.LittleEndian
	return []Kind{
		{"uint8", func(d []byte, i int, r *rand.Rand) []byte { return append(d, byte(200*wave(i, r, 0.005))) }},
		{"uint16", func(d []byte, i int, r *rand.Rand) []byte { return le.AppendUint16(d, uint16(2000*wave(i, r, 0.01))) }},
		{"int32", func(d []byte, i int, r *rand.Rand) []byte { return le.AppendUint32(d, uint32(5000*wave(i, r, 0.01))) }},
		{"rounded float32", func(d []byte, i int, r *rand.Rand) []byte {
			return le.AppendUint32(d, math.Float32bits(float32(8+math.Round(1280*wave(i, r, 0.01))/256)))
		}},
		{"smooth float64", func(d []byte, i int, r *rand.Rand) []byte { return le.AppendUint64(d, math.Float64bits(wave(i, r, 0))) }},
		{"int64", func(d []byte, _ int, r *rand.Rand) []byte { return le.AppendUint64(d, r.Uint64N(1000)) }},
		{"labels", func(d []byte, i int, r *rand.Rand) []byte { return le.AppendUint32(d, 7919*uint32(9*wave(i, r, 0))) }},
		{"sparse", func(d []byte, _ int, r *rand.Rand) []byte {
			return le.AppendUint32(append(d, make([]byte, 4*r.IntN(200))...), r.Uint32())
		}},
		{"skewed", func(d []byte, _ int, r *rand.Rand) []byte { return append(d, byte(2*r.ExpFloat64())) }},
		{"text", func(d []byte, i int, r *rand.Rand) []byte { return fmt.Appendf(d, "cell %d is %.3f\n", i, r.Float64()) }},
		{"constant", func(d []byte, _ int, _ *rand.Rand) []byte { return append(d, 0, 0, 0xc0, 0x3f) }},
		{"random", func(d []byte, _ int, r *rand.Rand) []byte { return le.AppendUint64(d, r.Uint64()) }},
	}
}

// Mixed returns size bytes that change their kind now and then, and repeat earlier stretches.
func Mixed(r *rand.Rand, size int) []byte {
	kinds := Kinds()
	data := make([]byte, 0, size)
	for len(data) < size {
		n := min(1+r.IntN(1<<r.IntN(19)), size-len(data))
		if len(data) > 0 && r.IntN(4) == 0 {
			from := r.IntN(len(data))
			data = append(data, data[from:min(from+n, len(data))]...)
		} else {
			data = append(data, kinds[r.IntN(len(kinds))].Bytes(r, n)...)
		}
	}
	return data
}
