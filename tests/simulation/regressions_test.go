package simulation

import (
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/zarr"
	"github.com/zarrjournal/zarrjournal/zarr/downsample"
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

// putKey stores a key that belongs to no array.
func putKey(key, text string) write {
	op := &api.Op{Kind: &api.Op_PutKey{PutKey: &api.PutKey{Key: key}}}
	return write{steps: []step{{op: op, data: []byte(text), apply: func(m *model) bool {
		m.blobs[key] = text
		return true
	}}}}
}

// The first owner is paused as it records what it has published. If that record landed after its successor's, the
// third owner would publish again, and take an edit for a conflict, or undo it.
func TestAReplacedOwnerCannotSetThePublishedVersionBack(t *testing.T) {
	key := blobKeys[0]
	pauseAtEachOperation(t, seeds{quick: 2, soak: len(places)}, func(r *run) {
		r.send(0, putKey(key, "first"))
		r.do(r.compactAction())
		r.send(0, putKey(key, "second"))
	}, func(r *run) { r.do(r.compactAction()) }, func(successor *run, _ int) {
		successor.send(0, putKey(key, "third"))
		successor.do(successor.compactAction())
		tool{successor.place.sameHost(), t}.write(key, []byte("edited"), false)
		successor.model = putKey(key, "edited").applyTo(successor.model)
		successor.edits, successor.unnoticed, successor.mayHaveLost = 1, true, true
		successor.forgetUntagged()
	})
}

func TestAReplacedOwnerNeitherMovesNorDeletesItsSuccessorsTag(t *testing.T) {
	tag := func(r *run, request *api.TagRequest) error {
		request.Name = "best"
		_, err := r.owner.Tag(ctx, request, nil)
		return err
	}
	for kind, newPlace := range places {
		for k := 1; ; k++ {
			first, second := newRun(t, 0, newPlace()), (*run)(nil)
			first.send(0, putKey(blobKeys[0], "text"))
			first.do(first.compactAction())
			first.place.setHook(func(count int) error {
				if count == k {
					second = resume(t, first.place.otherHost(), first.expectation, 0)
					_ = tag(second, &api.TagRequest{Delete: true}) // There may be none yet.
					require.NoError(t, tag(second, &api.TagRequest{Version: "1"}))
				}
				return nil
			})
			_ = tag(first, &api.TagRequest{Version: "0"})
			if !first.place.weak { // Such a service holds back no delete.
				_ = tag(first, &api.TagRequest{Delete: true})
			}
			first.place.setHook(nil)
			if first.stop(); second == nil {
				break
			}
			tags, err := second.owner.History().Tags(ctx)
			second.stop()
			require.NoError(t, err)
			require.Equal(t, map[string]uint64{"best": 1}, tags, "place %d, operation %d", kind, k)
		}
	}
}

func TestAnOwnerWhoseStoreIsRemovedLeavesNothingInTheWayOfTheNext(t *testing.T) {
	nested := zarr.Spec{Format: 3, Shape: []int64{4}, Chunks: []int64{2}, DataType: "int32", Fill: fill}
	for k, reached := 1, true; reached; k++ {
		r := newRun(t, 0, places[0]())
		r.send(0, createArray("g/c", nested))
		other := r.place.sameHost()
		reached = false
		r.place.setHook(func(count int) error {
			if count == k {
				reached = true
				require.NoError(t, errors.Join(vfs.RemoveAll(other.disk, location), vfs.RemoveAll(other.disk, location+storage.JournalSuffix)))
			}
			return nil
		})
		_, _ = r.owner.Compact(ctx, nil, nil) // It fails, unless it had done all but tidy up.
		r.stop()
		if reached {
			left, _ := other.disk.ReadDir(location)
			require.Empty(t, left, "operation %d", k)
		}
	}

	// An owner that is paused or killed cannot take back the folders that it has made.
	r := newRun(t, 0, places[0]())
	defer r.stop()
	require.NoError(t, vfs.MkdirAll(r.place.disk, location+"/a/c/0", 0o755))
	r.send(0, createArray("a", nested))
	r.checkAll()
}

// The first owner is paused as it publishes an array's deletion, and its successor brings the same files back. If the
// late deletes were taken for another tool's, the array would be gone from the newest version.
func TestAReplacedOwnersLateDeletesRemoveNoArray(t *testing.T) {
	pauseAtEachOperation(t, seeds{quick: len(places), soak: len(places)}, func(r *run) {
		r.send(0, createArray("a.b", zarr.Spec{Format: 2, Shape: []int64{2}, Chunks: []int64{2}, DataType: "int32", Fill: fill}))
		r.beginDiary(2, 2, "none")
		r.commitRow(0)
		r.send(0, write{steps: []step{deleteNode("a.b"), deleteNode(diaryPath)}})
	}, func(r *run) { r.do(r.compactAction()) }, func(successor *run, _ int) {
		successor.do(successor.restoreAction(slices.Max(slices.Collect(maps.Keys(successor.versions)))))
	})
}

func TestAnotherToolRemovesAnArrayWhoseDeletionWasOnceInterrupted(t *testing.T) {
	pauseAtEachOperation(t, seeds{quick: len(places), soak: len(places)}, func(r *run) {
		r.beginDiary(2, 2, "none")
		r.commitRow(0)
		r.send(0, write{steps: []step{deleteNode(diaryPath)}})
	}, func(r *run) { r.do(r.compactAction()) }, func(successor *run, _ int) {
		successor.do(successor.restoreAction(slices.Max(slices.Collect(maps.Keys(successor.versions)))))
		tool{successor.place.sameHost(), t}.remove(diaryPath)
		successor.model = write{steps: []step{deleteNode(diaryPath)}}.applyTo(successor.model)
		successor.edits, successor.unnoticed, successor.mayHaveLost = 1, true, true
		successor.forgetUntagged()
	})
}

func TestAJobsUpsertFollowsAnotherWritersChangeToTheLabels(t *testing.T) {
	inEachPlace(t, func(r *run) {
		putLabels := func(labels ...int32) write {
			whole, generation := zarr.Whole([]int64{2}), r.model.arrays[labelsPath].generation
			put := &api.PutCells{Array: &api.ArrayRef{Path: labelsPath}, Selection: selectionOf(whole)}
			return write{steps: []step{{op: &api.Op{Kind: &api.Op_PutCells{PutCells: put}}, data: int32Data(labels), apply: func(m *model) bool {
				return m.edit(labelsPath, generation).set(pointsOf(whole), labels)
			}}}}
		}
		r.send(0, createArray(labelsPath, zarr.Spec{Format: 3, Shape: []int64{2}, Chunks: []int64{2}, DataType: "int32", Fill: fill, DimensionNames: []string{"day"}}))
		r.send(0, putLabels(1, 2))
		r.do(r.request([]*api.WriteRequest{beginJob("job")}, r.model, false, func(r *run, outcome *api.Outcome) { r.job = outcome.Job }))
		for len(r.inJob().arrays[labelsPath].labels()) == 2 { // An upsert may have no labels.
			r.send(r.job, write{steps: r.g.upsert(r.model, labelsPath)})
		}
		r.checkLive()
		r.send(0, putLabels(101, 102))
	})
}

// withImage commits an image with the layout of a spec, with a pyramid, and with 100 in the cells of a region.
func (r *run) withImage(spec zarr.Spec, factor []int64, written zarr.Region) {
	spec.Format, spec.DataType, spec.Fill, spec.DimensionNames = 3, "int32", fill, []string{"y", "x"}
	r.send(0, createArray("p/0", spec))
	generation, rule := r.model.arrays["p/0"].generation, downsample.Rule{Factor: factor, Method: downsample.Mean}
	put := &api.PutCells{Array: &api.ArrayRef{Path: "p/0"}, Selection: selectionOf(written), Repeat: true}
	declare := &api.Pyramid{Array: put.Array, Levels: new(uint32(levelCount)), Factor: factor, Method: rule.Method}
	r.send(0, write{steps: []step{
		{op: &api.Op{Kind: &api.Op_PutCells{PutCells: put}}, data: int32Data([]int32{100}), apply: func(m *model) bool {
			return m.edit("p/0", generation).set(pointsOf(written), []int32{100})
		}},
		{op: &api.Op{Kind: &api.Op_Pyramid{Pyramid: declare}}, apply: func(m *model) bool {
			m.edit("p/0", generation).pyramid = &rule
			return true
		}},
	}})
	r.do(r.compactAction())
}

func TestALevelForgetsAChunkThatAShrinkCutsFromItsWindow(t *testing.T) {
	for _, byAnotherTool := range []bool{false, true} {
		inEachPlace(t, func(r *run) {
			r.withImage(zarr.Spec{Shape: []int64{4, 1}, Chunks: []int64{3, 1}}, []int64{2, 2}, zarr.Box([]int64{3, 0}, []int64{1, 1}))
			shrink := write{steps: []step{resizeTo("p/0", r.model.arrays["p/0"], []int64{3, 1})}}
			if !byAnotherTool {
				r.send(0, shrink)
				return
			}
			other := tool{r.place.sameHost(), t}
			document, err := zarr.WithShape(other.files()["p/0/zarr.json"], []int64{3, 1})
			require.NoError(t, err)
			other.write("p/0/zarr.json", document, false)
			r.model, r.edits, r.unnoticed, r.mayHaveLost = shrink.applyTo(r.model), 2, true, true
			r.forgetUntagged()
			r.checkLive()
			other.remove("p/0/c/1/0") // The last check allows no stray file.
		})
	}
}

func TestADropShiftsALevelThatAnotherToolHasSpoilt(t *testing.T) {
	inEachPlace(t, func(r *run) {
		r.withImage(zarr.Spec{Shape: []int64{1, 6}, Chunks: []int64{2, 2}}, []int64{2, 1}, zarr.Whole([]int64{1, 6}))
		tool{r.place.sameHost(), t}.write("p/2/c/0/1", []byte("no chunk"), false)
		r.edits, r.unnoticed, r.mayHaveLost = 1, true, true
		r.forgetUntagged()
		r.notice()
		drop := &api.Drop{Group: "p", Dimension: "x", Stop: new(int64(1))}
		r.send(0, write{steps: []step{{op: &api.Op{Kind: &api.Op_Drop{Drop: drop}}, apply: func(m *model) bool {
			m.edit("p/0", m.arrays["p/0"].generation).shift(1, 1, upTo(6)[1:])
			return true
		}}}})
	})
}

// putCell writes 42 to one cell of the array "a", which has one axis. With grow, it first appends so many, and counts from there.
func putCell(at, grow int64) write {
	ref := &api.ArrayRef{Path: "a"}
	put := &api.PutCells{Array: ref, Selection: selectionOf(zarr.Box([]int64{at}, []int64{1})), Appended: grow > 0}
	steps := []step{{op: &api.Op{Kind: &api.Op_PutCells{PutCells: put}}, data: int32Data([]int32{42}), apply: func(m *model) bool {
		edited, place := m.edit("a", m.arrays["a"].generation), at
		if grow > 0 {
			place, edited.shape[0] = at+edited.shape[0], edited.shape[0]+grow
		}
		return edited.set([][]int64{{place}}, []int32{42})
	}}}
	if grow > 0 {
		op := &api.Append{Targets: []*api.Append_Target{{Array: ref}}, Count: grow}
		steps = slices.Insert(steps, 0, step{op: &api.Op{Kind: &api.Op_Append{Append: op}}, apply: func(*model) bool { return true }})
	}
	return write{steps: steps}
}

func TestAnAppendThatSkipsItsFirstRowSeesAnEditToTheLastChunk(t *testing.T) {
	inEachPlace(t, func(r *run) {
		r.send(0, createArray("a", zarr.Spec{Format: 3, Shape: []int64{1}, Chunks: []int64{4}, DataType: "int32", Fill: fill}))
		empty := r.model
		r.send(0, putCell(0, 0))
		r.do(r.compactAction())
		tool{r.place.sameHost(), t}.remove("a/c/0")
		r.model, r.edits, r.unnoticed, r.mayHaveLost = empty, 1, true, true
		r.forgetUntagged()
		r.send(0, putCell(1, 2))
	})
}

func TestAJobSeesItsCellsWhenAnotherWriterGivesTheGridOtherChunks(t *testing.T) {
	inEachPlace(t, func(r *run) {
		r.send(0, createArray("a", zarr.Spec{Format: 3, Shape: []int64{3}, Chunks: []int64{1}, ChunkLengths: [][]int64{{1, 2}}, DataType: "int32", Fill: fill}))
		r.do(r.request([]*api.WriteRequest{beginJob("job")}, r.model, false, func(r *run, outcome *api.Outcome) { r.job = outcome.Job }))
		r.send(r.job, write{steps: []step{resizeTo("a", r.model.arrays["a"], []int64{7})}})
		r.send(r.job, putCell(6, 0))
		r.checkLive()
		r.send(0, write{steps: []step{resizeTo("a", r.model.arrays["a"], []int64{5})}})
	})
}

func TestAShrinkCutsALevelsShardThatAnotherToolHasSpoilt(t *testing.T) {
	inEachPlace(t, func(r *run) {
		r.withImage(zarr.Spec{Shape: []int64{2, 4}, Chunks: []int64{2, 4}, Shards: []int64{4, 4}}, []int64{2, 1}, zarr.Whole([]int64{2, 4}))
		tool{r.place.sameHost(), t}.write("p/1/c/0/0", []byte("no shard"), false)
		r.edits, r.unnoticed, r.mayHaveLost = 1, true, true
		r.forgetUntagged()
		r.notice()
		r.send(0, write{steps: []step{resizeTo("p/0", r.model.arrays["p/0"], []int64{2, 3})}})
	})
}

func TestAJobsUpsertsSeeAnEditToTheOnlyCopyOfTheLabels(t *testing.T) {
	inEachPlace(t, func(r *run) {
		r.send(0, createArray(labelsPath, zarr.Spec{Format: 3, Shape: []int64{0}, Chunks: []int64{64}, DataType: "int32", Fill: fill, DimensionNames: []string{"day"}}))
		for len(r.model.arrays[labelsPath].labels()) == 0 { // An upsert may have no labels.
			r.send(0, write{steps: r.g.upsert(r.model, labelsPath)})
		}
		r.do(r.compactAction())
		other, key, earlier := tool{r.place.sameHost(), t}, labelsPath+"/c/0", r.model.arrays[labelsPath]
		chunk := other.files()[key]
		whole := zarr.Whole(earlier.shape)
		put := &api.PutCells{Array: &api.ArrayRef{Path: labelsPath}, Selection: selectionOf(whole), Repeat: true}
		restored := r.model
		r.send(0, write{steps: []step{{op: &api.Op{Kind: &api.Op_PutCells{PutCells: put}}, data: int32Data([]int32{1000}), apply: func(m *model) bool {
			return m.edit(labelsPath, earlier.generation).set(pointsOf(whole), slices.Repeat([]int32{1000}, len(earlier.labels())))
		}}}})
		r.do(r.compactAction())
		r.do(r.request([]*api.WriteRequest{beginJob("job")}, r.model, false, func(r *run, outcome *api.Outcome) { r.job = outcome.Job }))
		other.write(key, chunk, true)
		r.model, r.edits, r.unnoticed, r.mayHaveLost = restored, 1, true, true
		r.forgetUntagged()
		for range 3 {
			r.send(r.job, write{steps: r.g.upsert(r.model, labelsPath)})
		}
	})
}
