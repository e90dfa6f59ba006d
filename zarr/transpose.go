package zarr

import "slices"

// permute returns the axes in an order.
func permute(axes []int64, order []int) []int64 {
	permuted := make([]int64, len(order))
	for i, axis := range order {
		permuted[i] = axes[axis]
	}
	return permuted
}

// unpermute is the inverse of permute.
func unpermute(permuted []int64, order []int) []int64 {
	axes := make([]int64, len(order))
	for i, axis := range order {
		axes[axis] = permuted[i]
	}
	return axes
}

// strides returns the distance between neighbours on each axis, when the axes lie in memory in an order.
func strides(shape []int64, order []int, itemSize int) []int {
	distances, distance := make([]int, len(shape)), itemSize
	for _, axis := range slices.Backward(order) {
		distances[axis] = distance
		distance *= int(shape[axis])
	}
	return distances
}

// transpose copies all cells between blocks whose axes lie in memory in different orders. It goes
// tile by tile, so that both sides stay in the cache.
func transpose(dst *Block, dstOrder []int, src *Block, srcOrder []int) {
	const tileEdge = 32
	shape, size := src.Shape, max(src.ItemSize, 1)
	toStrides, fromStrides := strides(shape, dstOrder, size), strides(shape, srcOrder, size)
	// The axes, innermost first: the fastest of either side, then the rest.
	axes := slices.Clone(dstOrder)
	slices.Reverse(axes)
	if place := slices.Index(axes, srcOrder[len(srcOrder)-1]); place > 0 {
		axes[1], axes[place] = axes[place], axes[1]
	}
	cell := slices.Clone(shape)
	cell[axes[0]], cell[axes[1]] = tileEdge, tileEdge
	w := walk{run: size, axes: make([]walkAxis, len(axes))}
	for _, tile := range Whole(shape).Tiles(RegularGrid(cell)) {
		w.to, w.from = 0, 0
		for i, axis := range axes {
			w.to += int(tile.Start[axis]) * toStrides[axis]
			w.from += int(tile.Start[axis]) * fromStrides[axis]
			w.axes[i] = walkAxis{int(tile.Count[axis]), toStrides[axis], fromStrides[axis]}
		}
		w.copy(dst, src)
	}
}
