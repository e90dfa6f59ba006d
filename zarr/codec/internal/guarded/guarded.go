// Package guarded gives tests of assembly memory that is surrounded by pages that fault, so that a
// stray read or write cannot pass unnoticed.
package guarded

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Memory is whole pages outside Go's heap, with a page that faults on either side.
type Memory []byte

// New returns at least size bytes, which last as long as the test.
func New(t testing.TB, size int) Memory {
	page := os.Getpagesize()
	size += -size & (page - 1)
	all, err := unix.Mmap(-1, 0, page+size+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, unix.Munmap(all)) })
	Forbid(t, all[:page])
	Forbid(t, all[page+size:])
	return all[page : page+size : page+size]
}

// Forbid makes any use of these whole pages fault.
func Forbid(t testing.TB, pages []byte) { require.NoError(t, unix.Mprotect(pages, unix.PROT_NONE)) }

// Edge returns size bytes that touch the page after m, or else the page before it.
func (m Memory) Edge(size int, atEnd bool) []byte {
	if atEnd {
		return m[len(m)-size:]
	}
	return m[:size:size]
}
