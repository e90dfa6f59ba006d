package parallel

import "runtime"

var cores = runtime.GOMAXPROCS(0)

// Cores returns how many goroutines should compute at once.
func Cores() int { return cores }

// AddSpareThreads is for a program's main function. Go is slow to take a thread's turn back from a
// blocked system call, so without spare turns a core stands idle at each fsync.
func AddSpareThreads() { runtime.GOMAXPROCS(cores + max(2, cores/2)) }
