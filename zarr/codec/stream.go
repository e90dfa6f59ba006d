package codec

import (
	"errors"
	"io"
	"slices"
)

// readAll appends all of r to dst[:0], which grows only as data really arrives.
func readAll(id string, dst []byte, r io.Reader, limit int) ([]byte, error) {
	const leastGrowth = 32 << 10
	dst = dst[:0]
	var probe [1]byte
	for {
		var n int
		var err error
		if room := dst[len(dst):max(len(dst), min(cap(dst), limit))]; len(room) > 0 {
			n, err = r.Read(room)
			dst = dst[:len(dst)+n]
		} else if n, err = r.Read(probe[:]); n > 0 { // a full dst is no reason to grow: the stream may end here
			if len(dst) >= limit {
				return nil, tooLong(id, limit)
			}
			dst = append(slices.Grow(dst, min(max(len(dst), leastGrowth), limit-len(dst))), probe[0])
		}
		if errors.Is(err, io.EOF) {
			return dst, nil
		}
		if err != nil {
			return nil, damaged(id, err)
		}
	}
}

// writeAll writes src to w and closes it.
func writeAll(w io.WriteCloser, src []byte) error {
	_, err := w.Write(src)
	return errors.Join(err, w.Close())
}
