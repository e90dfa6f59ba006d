//go:build !amd64 || purego

package shuffle

func splitVector(_, _ []byte, _, _ int) int { return 0 }
func joinVector(_, _ []byte, _, _ int) int  { return 0 }
func transposeVector([]byte) int            { return 0 }
