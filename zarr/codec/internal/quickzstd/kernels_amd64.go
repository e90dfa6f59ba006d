//go:build !purego

package quickzstd

import "golang.org/x/sys/cpu"

func fastestKernels() kernels {
	if cpu.X86.HasAVX2 && cpu.X86.HasBMI1 && cpu.X86.HasBMI2 { // all such processors have LZCNT too
		return kernels{noteBMI2, measureAVX2, chooseAVX2, addMatchesAVX2, putGroupsBMI2, putStepsBMI2}
	}
	return portableKernels()
}

//go:noescape
func noteBMI2(f *finder, src []byte, stop, step int)

//go:noescape
func measureAVX2(f *finder, src []byte, n int)

//go:noescape
func chooseAVX2(f *finder, src []byte, n int) (count int)

//go:noescape
func addMatchesAVX2(p *parse, src []byte, matches []match)

//go:noescape
func putGroupsBMI2(h *huffman, w *bitWriter, literals []byte)

//go:noescape
func putStepsBMI2(p *parse, w *bitWriter, states *fseStates, sequences []sequence)
