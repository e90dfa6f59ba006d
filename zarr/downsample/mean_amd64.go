//go:build !purego

package downsample

import "golang.org/x/sys/cpu"

// meanByVectors makes as much of a row as it can, 16 bytes at a time, and returns how many bytes that was.
// It is for windows of 2×2 or 2×2×2 integers of one or two bytes.
func meanByVectors(dst, src []byte, lines []int, size int, signed bool) int {
	done := len(dst) &^ 15
	if !cpu.X86.HasAVX2 || done == 0 {
		return 0
	}
	// Two lines count twice each, which gives the same mean.
	last := len(lines) - 1
	a, b, c, d := src[lines[0]:][:2*done], src[lines[1]:][:2*done], src[lines[last-1]:][:2*done], src[lines[last]:][:2*done]
	// The instructions add unsigned bytes, but signed words. See wideMean for the flip.
	switch {
	case size == 1 && signed:
		meanOfBytes(&dst[0], &a[0], &b[0], &c[0], &d[0], done, 0x80808080)
	case size == 1:
		meanOfBytes(&dst[0], &a[0], &b[0], &c[0], &d[0], done, 0)
	case signed:
		meanOfWords(&dst[0], &a[0], &b[0], &c[0], &d[0], done, 0)
	default:
		meanOfWords(&dst[0], &a[0], &b[0], &c[0], &d[0], done, 0x80008000)
	}
	return done
}

//go:noescape
func meanOfBytes(dst, a, b, c, d *byte, size int, flip uint32)

//go:noescape
func meanOfWords(dst, a, b, c, d *byte, size int, flip uint32)
