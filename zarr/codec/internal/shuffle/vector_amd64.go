//go:build !purego

package shuffle

import "golang.org/x/sys/cpu"

const vectorBytes = 32

// vectorCells returns how many of the first cells the assembly can handle.
func vectorCells(size, cells int) int {
	if !cpu.X86.HasAVX2 || size != 2 && size != 4 && size != 8 {
		return 0
	}
	return cells &^ (vectorBytes - 1)
}

func splitVector(dst, src []byte, size, cells int) int {
	done := vectorCells(size, cells)
	if done > 0 {
		splitAVX2(&dst[0], &src[0], size, cells, done)
	}
	return done
}

func joinVector(dst, src []byte, size, cells int) int {
	done := vectorCells(size, cells)
	if done > 0 {
		joinAVX2(&src[0], &dst[0], size, cells, done)
	}
	return done
}

func transposeVector(data []byte) int {
	if !cpu.X86.HasAVX2 || len(data) < vectorBytes {
		return 0
	}
	done := len(data) &^ (vectorBytes - 1)
	transposeAVX2(&data[0], done)
	return done
}

//go:noescape
func splitAVX2(planes, cells *byte, size, planeLen, count int)

//go:noescape
func joinAVX2(planes, cells *byte, size, planeLen, count int)

//go:noescape
func transposeAVX2(data *byte, count int)
