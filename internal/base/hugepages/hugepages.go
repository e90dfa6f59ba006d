// Package hugepages makes large buffers cheap to touch for the first time.
package hugepages

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Map returns a buffer outside Go's heap, so that it neither waits for a garbage collection nor delays the next one.
// Nothing may use the buffer after free.
func Map(size int) (data []byte, free func(), _ error) {
	data, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err != nil {
		return nil, nil, fmt.Errorf("taking %d bytes of memory: %w", size, err)
	}
	Advise(data)
	return data, func() { _ = unix.Munmap(data) }, nil // only a range that is not mapped can fail
}
