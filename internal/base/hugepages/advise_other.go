//go:build !linux

package hugepages

// Advise does nothing, since only Linux takes such advice.
func Advise([]byte) {}
