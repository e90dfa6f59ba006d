// Package simulation tests the journal and the engine against arrays in memory, on a disk or in a bucket that
// crashes, fails and pauses at every operation. ZJ_SOAK=1 runs many more seeds, and ZJ_SEED sets the first.
package simulation
