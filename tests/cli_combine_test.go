package tests_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/zarrjournal/zarrjournal/fault"
)

func TestWriteCombinesAndMasks(t *testing.T) {
	store, row, mask := newRowStore(t), saveRow[int32](t, 1, -2, 3), saveRow(t, true, true, false)
	mustRun(t, "zj", "write", store, "u", row, "--at", "2", "--combine", "max")
	for range 2 {
		mustRun(t, "zj", "write", store, "u", row, "--at", "3", "--combine", "add", "--where", mask, "--key", "tile", "--spool")
	}
	assert.Equal(t, []int32{0, 0, 1, -1, 1, 0}, readRow(t, store))
	refuses(t, fault.Invalid, "add, max or min", "zj", "write", store, "u", row, "--combine", "")
	refuses(t, fault.Invalid, "needs booleans of shape [3]", "zj", "write", store, "u", row, "--where", row)
	refuses(t, fault.Invalid, "needs booleans of shape [3]", "zj", "write", store, "u", row, "--where", saveRow(t, true))
}

func TestAMaskFileMayHaveAnotherOrderThanItsValues(t *testing.T) {
	store, folder := newStore(t), t.TempDir()
	runPython(t, folder, `import numpy as np
np.save("values", np.asfortranarray(np.arange(1, 7, dtype=">i4").reshape(2, 3)))
np.save("mask", np.array([[1, 1, 0], [0, 0, 1]], bool))`)
	mustRun(t, "zj", "create", store, "u", "--shape", "1,2,4", "--chunks", "1,2,2", "--dtype", "int32")
	mustRun(t, "zj", "write", store, "u", filepath.Join(folder, "values.npy"), "--at", "0,0,1", "--where", filepath.Join(folder, "mask.npy"))
	assert.Equal(t, [][][]int32{{{0, 1, 2, 0}, {0, 0, 0, 6}}}, runJSON[struct{ Values [][][]int32 }](t, "zj", "read", store, "u").Values)
}
