package codec

import (
	"errors"
	"sync"
)

// maxScratch is the size of the largest scratch buffer that is kept for reuse.
const maxScratch = 8 << 20

var errWrongSize = errors.New("it does not hold the size that it declares")

// sized returns n bytes of unspecified content, in dst's memory if they fit.
func sized(dst []byte, n int) []byte {
	if n <= cap(dst) {
		return dst[:n]
	}
	return make([]byte, n)
}

// decodeFunc decodes src into dst, and returns how many bytes it wrote.
type decodeFunc func(dst, src []byte) (int, error)

// fill decodes src, which must hold exactly len(dst) bytes.
func fill(dst, src []byte, decode decodeFunc) error {
	n, err := decode(dst, src)
	if err == nil && n != len(dst) {
		return errWrongSize
	}
	return err
}

type scratch struct{ bytes []byte }

var idleScratch = sync.Pool{New: func() any { return new(scratch) }}

func getScratch(size int) *scratch {
	s := idleScratch.Get().(*scratch)
	s.bytes = sized(s.bytes, size)
	return s
}

// halves returns two separate buffers of n bytes.
func (s *scratch) halves(n int) (first, second []byte) {
	return s.bytes[:n:n], s.bytes[n : 2*n]
}

func (s *scratch) release() {
	if cap(s.bytes) <= maxScratch {
		idleScratch.Put(s)
	}
}

// isRepetitive reports whether src shrank so much that the choice of matches decides its size. A more
// thorough search is then cheap too, as it skips over long matches.
func isRepetitive(encoded, src []byte) bool { return 6*len(encoded) < len(src) }

// keepShorter encodes src another way, and puts the result in place of encoded if it is shorter.
func keepShorter(encoded, src []byte, encode func(dst, src []byte) ([]byte, error)) ([]byte, error) {
	scratch := getScratch(len(encoded) + len(encoded)/4)
	defer scratch.release()
	other, err := encode(scratch.bytes[:0], src)
	if err == nil && len(other) < len(encoded) {
		encoded = append(encoded[:0], other...)
	}
	return encoded, err
}
