package codec

// Slicing divides decoded bytes into slices, each of which is encoded on its own.
type Slicing struct {
	// Size is that of the whole, and Slice that of each slice but the last.
	Size, Slice int
	// Block divides Slice. The stored form of a slice's first blocks does not depend on its later ones.
	Block int
}

// Count returns how many slices there are.
func (s Slicing) Count() int { return (s.Size + s.Slice - 1) / s.Slice }

// Of returns the i-th slice of the decoded bytes.
func (s Slicing) Of(data []byte, i int) []byte { return data[i*s.Slice : min((i+1)*s.Slice, s.Size)] }

// Slicer is a [Codec] whose stored form can be a head, slices and a tail. Every decoder reads that as it
// reads any other, and one slice can be replaced without decoding the rest.
type Slicer interface {
	// Slicings returns ways to slice size bytes that change in parts of grain bytes, at most 64 KiB.
	// The finest comes first, and later ones compress better.
	Slicings(size, grain int) []Slicing
	// EncodeSlice returns the stored form of a slice.
	EncodeSlice(src []byte, how Slicing) ([]byte, error)
	// DecodeSlice fills dst, which has the slice's size.
	DecodeSlice(dst, stored []byte, how Slicing) error
	// Enclose returns what goes around stored slices. It reports false if the format cannot hold them.
	Enclose(slices [][]byte, how Slicing) (head, tail []byte, ok bool)
	// Split returns where each stored slice starts, and where the last ends. It reports false for any
	// other layout, as after the codec's settings have changed.
	Split(stored []byte, how Slicing) (bounds []int, ok bool)
}
