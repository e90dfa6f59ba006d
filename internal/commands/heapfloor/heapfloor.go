// Package heapfloor keeps the garbage collector from running while a command's heap is small.
//
// Go would first collect at 4 MiB, which the packages' initializers already pass, and then at every few
// MiB. This package imports nothing, so it is initialized before them.
package heapfloor

// Floor counts as live heap. Nothing touches it, so it takes no memory.
var Floor = make([]byte, 16<<20)
