package simulation

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// The tests in this file spell out faults that random runs once found. A seed would not keep such a case,
// because each new op changes what every seed does.

func inEachPlace(t *testing.T, test func(r *run)) {
	for _, newPlace := range places {
		r := newRun(t, 0, newPlace())
		t.Cleanup(r.stop)
		test(r)
		r.checkAll()
	}
}

// send makes one write that must succeed: in a job, or else with job 0.
func (r *run) send(job uint64, w write) {
	frame := &api.WriteRequest{Job: job}
	for _, s := range w.steps {
		s.op.DataSize = uint64(len(s.data))
		frame.Ops, frame.Data = append(frame.Ops, s.op), append(frame.Data, s.data...)
	}
	after := r.model
	if job == 0 {
		after = w.applyTo(r.model)
	}
	r.do(r.request([]*api.WriteRequest{frame}, after, false, func(r *run, outcome *api.Outcome) {
		if w.created != nil {
			w.created(outcome.Generations[0])
		}
		if job != 0 {
			r.staged = append(r.staged, w)
		}
	}))
}

func TestAJobThatRestatesAShapeKeepsItWhenAnotherWriterGrowsTheArray(t *testing.T) {
	inEachPlace(t, func(r *run) {
		r.send(0, createArray("a", zarr.Spec{Format: 3, Shape: []int64{4}, Chunks: []int64{2}, DataType: "int32", Fill: fill}))
		begin := &api.WriteRequest{Control: &api.WriteRequest_BeginJob{BeginJob: "job"}}
		r.do(r.request([]*api.WriteRequest{begin}, r.model, false, func(r *run, outcome *api.Outcome) { r.job = outcome.Job }))
		r.send(r.job, write{steps: []step{resizeTo("a", r.model.arrays["a"], []int64{4})}})
		r.checkLive()
		r.send(0, write{steps: []step{resizeTo("a", r.model.arrays["a"], []int64{6})}})

		seen, err := r.owner.live(r.job)
		require.NoError(t, err)
		require.Equal(t, []int64{4}, seen.Arrays["a"].Shape)
	})
}

func TestAScalarsChunkIsPublishedWhereAnotherToolLeftEmptyFolders(t *testing.T) {
	inEachPlace(t, func(r *run) {
		r.send(0, createArray("a", zarr.Spec{Format: 3, Shape: []int64{2, 2}, Chunks: []int64{2, 2}, DataType: "int32", Fill: fill}))
		r.do(r.compactAction())
		other := tool{r.place.sameHost(), t}
		other.write("a/c/0/0", []byte("a chunk"), false)
		other.remove("a/c/0/0") // This leaves the folders a/c and a/c/0.

		r.send(0, createArray("a", zarr.Spec{Format: 3, Shape: []int64{}, Chunks: []int64{}, DataType: "int32", Fill: fill}))
		scalar := r.model.arrays["a"].generation
		put := &api.PutCells{Array: &api.ArrayRef{Path: "a", Generation: scalar}, Selection: &api.Selection{}}
		r.send(0, write{steps: []step{{op: &api.Op{Kind: &api.Op_PutCells{PutCells: put}}, data: []byte{42, 0, 0, 0}, apply: func(m *model) bool {
			return m.edit("a", scalar).set([][]int64{{}}, []int32{42})
		}}}})
		r.do(r.compactAction())
		require.Contains(t, other.files(), "a/c")
	})
}
