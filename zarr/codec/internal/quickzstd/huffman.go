package quickzstd

import "github.com/klauspost/compress/fse"

const (
	maxCodeWidth = 11
	groupSize    = 5 // so many codes fit in one put
)

// huffman is a prefix code for literals.
type huffman struct {
	*kernels
	known   bool // the decoder has the code from an earlier block
	_       guard
	codes   [256]uint64
	_       guard
	widths  [256]uint8
	_       guard
	weights *fse.Scratch
}

// setWidths finds the width of each byte's code. At least two counts are not zero.
func (h *huffman) setWidths(counts *histogram) {
	var space [256]uint32
	leaves := counts.sorted(&space)
	perWidth := countWidths(leaves)
	clear(h.widths[:])
	for width := maxCodeWidth; width > 0; width-- {
		for _, leaf := range leaves[:perWidth[width]] {
			h.widths[uint8(leaf)] = uint8(width)
		}
		leaves = leaves[perWidth[width]:]
	}
}

// countWidths builds Huffman's tree over leaves as histogram.sorted gives them, and returns how
// many codes there are of each width.
func countWidths(leaves []uint32) (perWidth [maxCodeWidth + 1]int) {
	// Leaves and joints each queue up in rising order. A spent queue shows a weight that never wins.
	const spent, firstJoint = 1 << 31, 257
	var weight [2 * firstJoint]uint32
	var parent, depth [2 * firstJoint]uint16
	for i, leaf := range leaves {
		weight[i] = leaf >> 8
	}
	weight[len(leaves)] = spent
	root := firstJoint + len(leaves) - 2
	for leaf, joint, made := 0, firstJoint, firstJoint; made <= root; made++ {
		weight[made] = spent
		sum := uint32(0)
		for range 2 {
			lightest := joint
			if weight[leaf] <= weight[joint] {
				lightest = leaf
				leaf++
			} else {
				joint++
			}
			sum += weight[lightest]
			parent[lightest] = uint16(made)
		}
		weight[made] = sum
	}
	for joint := root - 1; joint >= firstJoint; joint-- {
		depth[joint] = depth[parent[joint]] + 1
	}
	excess := -1 << maxCodeWidth
	for leaf := range leaves {
		width := min(depth[parent[leaf]]+1, maxCodeWidth)
		perWidth[width]++
		excess += 1 << (maxCodeWidth - width)
	}
	// Codes that were shortened overfill the code space. Pair each with the widest code that can grow.
	for ; excess > 0; excess-- {
		width := maxCodeWidth - 1
		for perWidth[width] == 0 {
			width--
		}
		perWidth[width]--
		perWidth[width+1] += 2
		perWidth[maxCodeWidth]--
	}
	return perWidth
}

// suits reports whether the code in hand takes about as few bits for the counts as a new one would,
// with its description.
func (h *huffman) suits(counts *histogram, bitsPerByte float32) bool {
	const descriptionBitsPerByte = 3
	var total, bits uint32
	for value, count := range counts {
		if count > 0 && h.widths[value] == 0 {
			return false
		}
		total, bits = total+count, bits+count*uint32(h.widths[value])
	}
	return float32(bits) < float32(float32(total)*bitsPerByte)+float32(descriptionBitsPerByte*counts.distinct())
}

// build makes the code and writes its description. It reports whether the format can describe it.
func (h *huffman) build(w *bitWriter, counts *histogram) bool {
	h.setWidths(counts)
	var next [maxCodeWidth + 1]uint64
	widest, last := uint8(0), 0
	for value, width := range h.widths {
		if width > 0 {
			next[width]++
			widest, last = max(widest, width), value
		}
	}
	for width, first := widest, uint64(0); width > 0; width-- {
		next[width], first = first, (first+next[width])>>1
	}
	var weights [256]byte
	for value, width := range h.widths[:last+1] {
		if width > 0 {
			h.codes[value] = next[width]
			next[width]++
			weights[value] = widest + 1 - width
		}
	}
	return h.describe(w, weights[:last]) // the last weight is implied
}

func (h *huffman) describe(w *bitWriter, weights []byte) bool {
	const plainBase, weightsTableLog = 127, 6
	h.weights.TableLog = weightsTableLog
	if packed, err := fse.Compress(weights, h.weights); err == nil && len(packed) < min(len(weights)/2, plainBase) {
		w.put(uint64(len(packed)), 8)
		w.putBytes(packed)
		return true
	}
	if plainBase+len(weights) > 255 {
		return false
	}
	w.put(uint64(plainBase+len(weights)), 8)
	for i := 0; i < len(weights); i += 2 {
		pair := weights[i] << 4
		if i+1 < len(weights) {
			pair |= weights[i+1]
		}
		w.put(uint64(pair), 8)
	}
	return true
}

// putStream writes the codes of literals, the last first.
func (h *huffman) putStream(w *bitWriter, literals []byte) {
	for len(literals)%groupSize != 0 {
		last := literals[len(literals)-1]
		w.put(h.codes[last], uint64(h.widths[last]))
		literals = literals[:len(literals)-1]
	}
	h.putGroups(h, w, literals)
	w.endStream()
}

func putGroupsPortable(h *huffman, w *bitWriter, literals []byte) {
	for end := len(literals); end >= groupSize; end -= groupSize {
		g := (*[groupSize]byte)(literals[end-groupSize:])
		w1, w2, w3, w4 := h.widths[g[1]], h.widths[g[2]], h.widths[g[3]], h.widths[g[4]]
		codes := h.codes[g[0]]<<(w1&63) | h.codes[g[1]]
		codes = codes<<(w2&63) | h.codes[g[2]]
		codes = codes<<(w3&63) | h.codes[g[3]]
		w.put(codes<<(w4&63)|h.codes[g[4]], uint64(h.widths[g[0]]+w1+w2+w3+w4))
	}
}
