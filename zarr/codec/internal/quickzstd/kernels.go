package quickzstd

// kernels are the hot loops. Each set gives the same frames.
type kernels struct {
	note       func(f *finder, src []byte, stop, step int)
	measure    func(f *finder, src []byte, n int)
	choose     func(f *finder, src []byte, n int) (count int)
	addMatches func(p *parse, src []byte, matches []match)
	putGroups  func(h *huffman, w *bitWriter, literals []byte)
	putSteps   func(p *parse, w *bitWriter, states *fseStates, sequences []sequence)
}

func portableKernels() kernels {
	return kernels{notePortable, measurePortable, choosePortable, addMatchesPortable, putGroupsPortable, putStepsPortable}
}
