//go:build guardpages

package quickzstd

// guard is large enough to hold a whole page of 16 KiB, wherever it starts.
type guard [32 << 10]byte
