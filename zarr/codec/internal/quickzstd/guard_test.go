package quickzstd

import (
	"bytes"
	"os"
	"reflect"
	"slices"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/zarr/codec/internal/guarded"
)

const canary = 0xa5

// gap is the range of a struct's bytes that a guard takes, with the padding after it.
type gap struct{ start, end int }

// gapsIn finds the guards in a struct that lies at an offset.
func gapsIn(structure reflect.Type, offset int) (gaps []gap) {
	for i := range structure.NumField() {
		field, end := structure.Field(i), structure.Size()
		if i+1 < structure.NumField() {
			end = structure.Field(i + 1).Offset
		}
		if field.Type == reflect.TypeFor[guard]() {
			gaps = append(gaps, gap{offset + int(field.Offset), offset + int(end)})
		} else if field.Type.Kind() == reflect.Struct {
			gaps = append(gaps, gapsIn(field.Type, offset+int(field.Offset))...)
		}
	}
	return gaps
}

// placed is a copy of a struct in which the whole pages of each guard fault. The rest of each guard
// holds canaries, which show a stray write.
type placed[T any] struct {
	value    *T
	original *T // keeps alive what value points to, since Go's collector does not see value
	canaries [][]byte
}

// placeEverywhere copies a struct to so many addresses that each edge of each guarded buffer touches
// a page that faults in one of them. No single address does, as the buffers are not whole pages.
//
// Some of the addresses are odd, which Go's collector does not allow while it runs.
func placeEverywhere[T any](t testing.TB, create func() *T) (copies []placed[T]) {
	page, gaps := os.Getpagesize(), gapsIn(reflect.TypeFor[T](), 0)
	shifts := []int{0}
	for _, g := range gaps {
		shifts = append(shifts, -g.start&(page-1), -g.end&(page-1))
	}
	slices.Sort(shifts)
	for _, shift := range slices.Compact(shifts) {
		memory := guarded.New(t, shift+int(reflect.TypeFor[T]().Size()))
		p := placed[T]{value: (*T)(unsafe.Pointer(&memory[shift])), original: create()}
		*p.value = *p.original
		for _, g := range gaps {
			start, end := shift+g.start, shift+g.end
			firstPage, pagesEnd := start+-start&(page-1), end&-page
			require.Less(t, firstPage, pagesEnd)
			copy(memory[start:end], bytes.Repeat([]byte{canary}, end-start))
			guarded.Forbid(t, memory[firstPage:pagesEnd])
			p.canaries = append(p.canaries, memory[start:firstPage], memory[pagesEnd:end])
		}
		copies = append(copies, p)
	}
	return copies
}

func (p placed[T]) intact() bool {
	return !slices.ContainsFunc(p.canaries, func(c []byte) bool { return bytes.Count(c, []byte{canary}) != len(c) })
}
