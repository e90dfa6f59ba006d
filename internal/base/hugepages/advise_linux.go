package hugepages

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Advise spares a large buffer, if it is new memory, most of its page faults, as NumPy does. It is only advice.
func Advise(data []byte) {
	const worthwhile = 4 << 20
	if len(data) >= worthwhile {
		toPage := -uintptr(unsafe.Pointer(&data[0])) % uintptr(os.Getpagesize())
		_ = unix.Madvise(data[toPage:], unix.MADV_HUGEPAGE)
	}
}
