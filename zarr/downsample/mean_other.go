//go:build !amd64 || purego

package downsample

func meanByVectors(_, _ []byte, _ []int, _ int, _ bool) int { return 0 }
