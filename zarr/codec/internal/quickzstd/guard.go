//go:build !guardpages

package quickzstd

// guard stands before and after each buffer that the assembly touches. It takes no room, except in
// the fuzzer's build, which turns it into pages that fault. No struct starts with one, since Go reads
// the first byte to check a pointer.
type guard [0]byte
