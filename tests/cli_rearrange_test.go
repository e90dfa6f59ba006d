package tests_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/zarrjournal/zarrjournal/fault"
)

func TestListMoveAndDrop(t *testing.T) {
	store := newStore(t)
	mustRun(t, "zj", "create", store, "sea/tas", "--shape", "5", "--chunks", "2", "--dtype", "int32", "--dims", "time")
	mustRun(t, "zj", "write", store, "sea/tas", saveRow[int32](t, 1, 2, 3, 4, 5))
	mustRun(t, "compact", store)
	for _, want := range []int64{2, 0} {
		assert.Equal(t, want, runJSON[struct{ Dropped int64 }](t, "zj", "drop", store, "time", ":-3", "--group", "sea").Dropped)
	}
	mustRun(t, "zj", "mv", store, "sea/tas", "u", "--job", "rename")
	assert.Equal(t, "/        group\nsea      group\nsea/tas  int32  (time: 3)  chunks (2)\n", mustRun(t, "zj", "ls", store))
	mustRun(t, "zj", "job", "commit", store, "rename")
	assert.Equal(t, []int32{3, 4, 5}, readRow(t, store))

	type node struct {
		Path, Kind string
		Shape      []int64
		Dimensions []string
	}
	assert.Equal(t, []node{{"sea", "group", nil, nil}, {"sea/tas", "array", []int64{5}, []string{"time"}}},
		runJSON[struct{ Nodes []node }](t, "zj", "ls", store, "sea", "--version", "latest").Nodes)
	refuses(t, fault.NotFound, "no group or array", "zj", "ls", store, "sea/tas")
	refuses(t, fault.Exists, "already", "zj", "mv", store, "u", "sea")
	refuses(t, fault.Invalid, "START:STOP", "zj", "drop", store, "time", "3")
	refuses(t, fault.Invalid, "as in -- -2:", "zj", "drop", store, "time", "-2:")
	refuses(t, fault.NotFound, "no array", "zj", "drop", store, "day", "0:1")
}
