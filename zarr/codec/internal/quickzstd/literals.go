package quickzstd

// The types of a literals section.
const (
	rawLiterals = iota
	runLiterals
	huffmanLiterals
)

// putLiterals writes a block's literals section.
func (e *encoder) putLiterals(w *bitWriter, literals []byte) {
	const (
		minCoded   = 64
		sampleSize = 6 << 10
		crowded    = 224 // with so many bytes in use, giving codes to the others costs little
		hopeless   = 7.9 // bits per byte
	)
	if len(literals) < minCoded {
		putPlainLiterals(w, rawLiterals, len(literals), literals)
		return
	}
	var counts histogram
	counts.sample(literals, sampleSize)
	if counts.distinct() >= crowded {
		for value, count := range counts {
			counts[value] = max(count, 1)
		}
	} else if len(literals) >= 2*sampleSize {
		counts.count(literals, sampleRun)
	}
	if counts.distinct() == 1 {
		putPlainLiterals(w, runLiterals, len(literals), literals[:1])
		return
	}
	start := w.at
	if counts.bitsPerByte() > hopeless || !e.putCodedLiterals(w, literals, &counts) || w.at-start >= len(literals) {
		w.at = start
		putPlainLiterals(w, rawLiterals, len(literals), literals)
	}
}

func putPlainLiterals(w *bitWriter, kind uint64, size int, stored []byte) {
	const longSize = 3 << 2
	w.put(kind|longSize|uint64(size)<<4, 24)
	w.putBytes(stored)
}

// putCodedLiterals writes a header, a code, the lengths of three streams, and four streams.
func (e *encoder) putCodedLiterals(w *bitWriter, literals []byte, counts *histogram) bool {
	const longSizes, sizeBits = 3 << 2, 18
	header := w.skip(5)
	start := w.at
	if !e.huffman.build(w, counts) {
		return false
	}
	lengths := w.skip(6)
	quarter := (len(literals) + 3) / 4
	for i := range 4 {
		streamStart := w.at
		e.huffman.putStream(w, literals[i*quarter:min((i+1)*quarter, len(literals))])
		if i < 3 {
			patch(lengths[2*i:2*i+2], uint64(w.at-streamStart))
		}
	}
	patch(header, huffmanLiterals|longSizes|uint64(len(literals))<<4|uint64(w.at-start)<<(4+sizeBits))
	return true
}
