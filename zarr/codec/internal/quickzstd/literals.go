package quickzstd

// The types of a literals section.
const (
	rawLiterals = iota
	runLiterals
	huffmanLiterals
	sameHuffmanLiterals // coded as the last ones were
)

// putLiterals writes a block's literals section.
func (e *encoder) putLiterals(w *bitWriter, literals []byte) {
	const (
		minCoded   = 32
		minRecoded = 8
		sampleSize = 6 << 10
		crowded    = 224 // with so many bytes in use, giving codes to the others costs little
		hopeless   = 7.9 // bits per byte
	)
	if len(literals) < minCoded && (!e.huffman.known || len(literals) < minRecoded) {
		putPlainLiterals(w, rawLiterals, len(literals), literals)
		return
	}
	var counts histogram
	counts.sample(literals, sampleSize)
	sampled := len(literals) >= 2*sampleSize
	if sampled && counts.distinct() >= crowded {
		for value, count := range counts {
			counts[value] = max(count, 1)
		}
	} else if sampled {
		counts.count(literals, sampleRun)
		sampled = false
	}
	if counts.distinct() == 1 {
		putPlainLiterals(w, runLiterals, len(literals), literals[:1])
		return
	}
	start, bitsPerByte := w.at, counts.bitsPerByte()
	same := e.huffman.known && !sampled && e.huffman.suits(&counts, bitsPerByte)
	e.huffman.known = bitsPerByte <= hopeless && e.putCodedLiterals(w, literals, &counts, same)
	if !e.huffman.known {
		w.at = start
		putPlainLiterals(w, rawLiterals, len(literals), literals)
	}
}

func putPlainLiterals(w *bitWriter, kind uint64, size int, stored []byte) {
	switch size := uint64(size); {
	case size < 1<<5:
		w.put(kind|size<<3, 8)
	case size < 1<<12:
		w.put(kind|1<<2|size<<4, 16)
	default:
		w.put(kind|3<<2|size<<4, 24)
	}
	w.putBytes(stored)
}

// putCodedLiterals writes a header, a code unless it is the same, and either one stream or the lengths
// of three streams and four. It reports whether that is shorter than the literals.
func (e *encoder) putCodedLiterals(w *bitWriter, literals []byte, counts *histogram, same bool) bool {
	kind, format, sizeBits := uint64(huffmanLiterals), uint64(0), 10
	switch {
	case len(literals) >= 1<<14:
		format, sizeBits = 3, 18
	case len(literals) >= 1<<10:
		format, sizeBits = 2, 14
	}
	header := w.skip((4 + 2*sizeBits) / 8)
	start := w.at
	if same {
		kind = sameHuffmanLiterals
	} else if !e.huffman.build(w, counts) {
		return false
	}
	if format == 0 {
		e.huffman.putStream(w, literals)
	} else {
		lengths, quarter := w.skip(6), (len(literals)+3)/4
		for i := range 4 {
			streamStart := w.at
			e.huffman.putStream(w, literals[i*quarter:min((i+1)*quarter, len(literals))])
			if i < 3 {
				patch(lengths[2*i:2*i+2], uint64(w.at-streamStart))
			}
		}
	}
	patch(header, kind|format<<2|uint64(len(literals))<<4|uint64(w.at-start)<<(4+sizeBits))
	return w.at-start+2 < len(literals)
}
