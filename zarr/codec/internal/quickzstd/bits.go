package quickzstd

import "encoding/binary"

// wordSize is how far past its end a bitWriter may write.
const wordSize = 8

// bitWriter packs values into out, lowest bit first.
type bitWriter struct {
	out   []byte
	at    int
	bits  uint64
	count uint64 // of bits; under 8 between calls
}

// put appends a value of up to 56 bits.
func (w *bitWriter) put(value, width uint64) {
	bits, count := w.bits|value<<(w.count&7), w.count+width
	binary.LittleEndian.PutUint64(w.out[w.at:], bits)
	w.at += int(count >> 3)
	w.bits, w.count = bits>>(count&56), count&7
}

// align pads to a whole byte.
func (w *bitWriter) align() { w.put(0, -w.count&7) }

// endStream closes a stream that is read backwards, from the one bit that this puts.
func (w *bitWriter) endStream() {
	w.put(1, 1)
	w.align()
}

func (w *bitWriter) putBytes(data []byte) { w.at += copy(w.out[w.at:], data) }

// skip leaves room for a number that patch fills in later.
func (w *bitWriter) skip(size int) (field []byte) {
	w.at += size
	return w.out[w.at-size : w.at]
}

func patch(field []byte, value uint64) {
	for i := range field {
		field[i] = byte(value >> (8 * i))
	}
}
