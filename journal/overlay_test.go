package journal

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func TestAJobsWriteBecomesARepeatOnceAnotherWriterUsesItsKey(t *testing.T) {
	b := newBare(t, Options{})
	job := b.send(&api.WriteRequest{Session: fmt.Appendf(nil, "%16s", "job"), Counter: 1, Control: &api.WriteRequest_BeginJob{BeginJob: "job"}}).Outcome.Job
	readInJob := func() string {
		view, err := b.JobView(t.Context(), job)
		require.NoError(t, err)
		defer view.Close()
		cells := zarr.NewBlock([]int64{3}, 1)
		require.NoError(t, view.ReadInto(t.Context(), nil, &api.Selection{Start: []int64{0}, Count: cells.Shape}, cells))
		return string(cells.Data)
	}

	inJob, outside := put("job", 2, 0, []byte("old")), put("other", 1, 0, []byte("old"))
	inJob.Job, inJob.Key, outside.Key = job, "task", "task"
	require.NoError(t, b.send(inJob).Outcome.Err())
	require.Equal(t, "old", readInJob())

	require.NoError(t, b.send(outside).Outcome.Err())
	require.NoError(t, b.send(put("other", 2, 0, []byte("new"))).Outcome.Err())
	require.Equal(t, "new", readInJob(), "the job shows a write that its commit would skip")
}
