package vfs

import (
	"errors"
	"io"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// smallestUncached is the size below which a request of its own to the disk costs more than the page cache does.
const smallestUncached = 128 << 10

// Uncached returns a file for contents that are synced as soon as they are written. Large pieces go straight
// to the disk, which saves filling fresh pages of the kernel's cache: that can take longer than the disk does.
func Uncached(file File) io.WriterAt {
	if opened, ok := file.(osFile); ok {
		return uncached{opened}
	}
	return file
}

type uncached struct{ osFile }

// WriteAt leaves to the cache what is not whole pages, and all that the file system will not take directly.
func (u uncached) WriteAt(data []byte, offset int64) (int, error) {
	page, done := os.Getpagesize(), 0
	isAligned := offset%int64(page) == 0 && uintptr(unsafe.Pointer(unsafe.SliceData(data)))%uintptr(page) == 0
	if len(data) >= smallestUncached && isAligned && u.setFlags(unix.O_DIRECT) == nil {
		var err error
		if done, err = u.osFile.WriteAt(data[:len(data)/page*page], offset); errors.Is(err, syscall.EINVAL) {
			err = nil
		}
		if err = errors.Join(err, u.setFlags(0)); err != nil {
			return done, err
		}
	}
	rest, err := u.osFile.WriteAt(data[done:], offset+int64(done))
	return done + rest, err
}

func (u uncached) setFlags(flags int) error {
	return u.control("fcntl", func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, flags)
		return err
	})
}
