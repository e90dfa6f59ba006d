//go:build !amd64 || purego

package quickzstd

func fastestKernels() kernels { return portableKernels() }
