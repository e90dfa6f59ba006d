package tests_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/zarrjournal/zarrjournal/fault"
)

func TestPyramidDeclaresAndRemoves(t *testing.T) {
	type report struct{ Levels []string }
	store, row := newRowStore(t), saveRow[int32](t, 1, 4, 9)
	level := func() []int32 { return runJSON[struct{ Values []int32 }](t, "zj", "read", store, "u_1").Values }
	assert.Equal(t, []string{"u_1", "u_2"}, runJSON[report](t, "zj", "pyramid", store, "u", "--levels", "2", "--factor", "2", "--method", "max").Levels)
	mustRun(t, "zj", "write", store, "u", row, "--at", "0")
	assert.Equal(t, []int32{4, 9, 0}, level())
	refuses(t, fault.Invalid, "--remove", "zj", "write", store, "u_1", row)
	refuses(t, fault.Invalid, "from 1 up", "zj", "pyramid", store, "u", "--levels", "0")
	refuses(t, fault.Invalid, "no method", "zj", "pyramid", store, "u", "--method", "median")

	assert.Equal(t, []string{"u_1", "u_2"}, runJSON[report](t, "zj", "pyramid", store, "u", "--remove").Levels)
	mustRun(t, "zj", "write", store, "u_1", row)
	assert.Equal(t, []int32{1, 4, 9}, level())

	mustRun(t, "zj", "pyramid", store, "u", "--levels", "1", "--job", "again")
	mustRun(t, "zj", "job", "commit", store, "again")
	assert.Equal(t, []int32{2, 4, 0}, level())
	assert.Equal(t, []string{"u_1"}, runJSON[report](t, "zj", "pyramid", store, "u", "--delete").Levels)
	refuses(t, fault.NotFound, "no array", "zj", "read", store, "u_1")

	mustRun(t, "zj", "pyramid", store, "u", "--levels", "1", "--method", "min", "--spool")
	mustRun(t, "zj", "write", store, "u", row, "--combine", "add", "--spool")
	assert.Equal(t, []int32{2, 0, 0}, level())
}
