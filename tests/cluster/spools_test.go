package cluster_test

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/server"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// frames returns the files that hold spooled data.
func (s *site) frames() []storage.Info {
	return slices.DeleteFunc(s.list(s.files.Journal(), "inbox"), func(file storage.Info) bool { return path.Base(path.Dir(file.Key)) != "frames" })
}

func (s *site) spoolsAlone() {
	first, second := s.open(client.Spool()), s.open(client.Spool())
	for _, task := range []session{first, second, first} {
		s.scribble(task)
	}
	s.close(first)
	assert.Empty(s, s.list(s.files.Plain(), "u"), "closing does not compact")

	open := s.open()
	s.write(open, 14, 14, 4, 4)
	assert.Equal(s, s.cells, s.read(open))
	s.close(open)

	s.scribble(second)
	s.compact(second)
	s.checkPlain()
	assert.Equal(s, s.cells, s.read(second), "what is compacted can be read back")
	assert.True(s, must(second.Status(s.ctx))(s).Complete)
	assert.Empty(s, s.frames())
}

func (s *site) spoolsBesideOwner() {
	open := s.open()
	task := s.open(client.Spool())
	for _, writer := range []session{task, open, task} {
		s.scribble(writer)
		assert.Equal(s, s.cells, s.read(open))
	}
	s.compact(task)
	s.checkPlain()
	s.verify(open)
}

func (s *site) spooledCreation() {
	// Jobs keep the tasks from seeing each other's array.
	first, second := s.open(client.Spool()), s.open(client.Spool())
	var arrays []*client.Array[uint8]
	jobs := []*client.Job{must(first.Job(s.ctx, "a"))(s), must(second.Job(s.ctx, "a"))(s)}
	for _, job := range jobs {
		arrays = append(arrays, must(client.CreateArray[uint8](s.ctx, job, "v", spec()))(s))
	}
	for i, job := range jobs {
		must(job.Apply(s.ctx, s.put(arrays[i], int64(i), 0, 3, side)))(s)
		require.NoError(s, job.Commit(s.ctx))
	}

	third := must(zarrjournal.Open(s.ctx, s.location, client.Spool()))(s)
	defer third.Close(s.ctx)
	v := must(client.OpenArray[uint8](s.ctx, third, "v"))(s)
	must(third.Apply(s.ctx, s.put(v, 2, 5, 20, 20)))(s)
	_, err := v.Read(s.ctx, zarr.Whole(v.Shape()))
	require.ErrorIs(s, err, fault.Unsupported)

	s.compact(second)
	must(second.Apply(s.ctx, s.put(arrays[1], 9, 9, 2, 20)))(s)
	open := s.open()
	v = must(client.OpenArray[uint8](s.ctx, open, "v"))(s)
	assert.Equal(s, s.cells, must(v.Read(s.ctx, zarr.Whole(v.Shape())))(s))
}

func (s *site) spooledJobs() {
	task, corner := s.open(client.Spool()), zarr.Box([]int64{0, 0}, []int64{2, 2})
	once := s.put(task.u, 0, 0, 2, 2)
	must(task.Apply(s.ctx, once, client.Key("once")))(s)
	s.write(task, 1, 1, 1, 1)
	must(task.Apply(s.ctx, once, client.Key("once")))(s)
	_, err := task.Apply(s.ctx, task.u.PutValue(corner, 9), client.Key("once"))
	require.ErrorIs(s, err, fault.Conflict)
	for _, name := range []string{"committed", "aborted", "left open"} {
		job, op := must(task.Job(s.ctx, name))(s), task.u.PutValue(corner, 9)
		if name == "committed" {
			op = s.put(task.u, 5, 5, 20, 20)
		}
		must(job.Apply(s.ctx, op))(s)
		switch name {
		case "committed":
			require.NoError(s, job.Commit(s.ctx))
		case "aborted":
			require.NoError(s, job.Abort(s.ctx))
		}
	}

	_, err = task.u.Append(s.ctx, 0, make([]byte, side))
	assert.ErrorContains(s, err, "append")
	_, err = task.u.Read(s.ctx, corner)
	assert.ErrorContains(s, err, "cannot read back")
	_, err = task.Tag(s.ctx, "name", "latest")
	assert.ErrorContains(s, err, "spool mode")
	_, err = task.Apply(s.ctx, task.u.PutValue(zarr.Box([]int64{side, 0}, []int64{1, 1}), 1))
	assert.ErrorIs(s, err, fault.OutOfBounds)
	open := s.open()
	s.compact(open)
	s.checkPlain()

	// A frame without a ticket may be a running task's, until it is a week old.
	recent := s.frames()
	require.Len(s, recent, 1)
	must(s.files.Put(s.ctx, path.Dir(recent[0].Key)+"/KILLED-1000000000.1", strings.NewReader("frame")))(s)
	must(open.Collect(s.ctx, 0))(s)
	assert.Equal(s, recent, s.frames())
	s.close(task)
	assert.Empty(s, s.frames())
}

func (s *site) rejectedSpool() {
	open := s.open()
	must(client.CreateArray[uint8](s.ctx, open, "gone", spec()))(s)
	s.close(open)
	task := s.open(client.Spool())
	gone := must(client.OpenArray[uint8](s.ctx, task, "gone"))(s)
	job := must(task.Job(s.ctx, "late"))(s)
	must(job.Apply(s.ctx, gone.PutValue(zarr.Whole(gone.Shape()), 1), task.u.PutValue(zarr.Whole(gone.Shape()), 1)))(s)
	open = s.open()
	require.NoError(s, open.Delete(s.ctx, "gone"))
	s.close(open)
	require.NoError(s, job.Commit(s.ctx))
	s.scribble(task)

	open = s.open()
	_, err := open.Compact(s.ctx)
	require.ErrorIs(s, err, fault.Conflict)
	require.ErrorContains(s, err, "zj resolve --keep edits")
	s.checkPlain()
	s.close(open)

	open = s.open()
	assert.Len(s, must(open.Status(s.ctx))(s).Conflicts, 1)
	assert.Len(s, s.frames(), 2, "its write and its cover")
	must(open.Resolve(s.ctx, client.KeepEdits))(s)
	assert.True(s, must(open.Status(s.ctx))(s).Complete)
	assert.Empty(s, s.frames())
}

func (s *site) runPart(part, parts uint64) uint64 {
	s.Helper()
	return must(compactor.RunPart(s.ctx, s.files, vfs.OS, part, parts))(s).Keys
}

// Each step has an owner with a log of its own, as on the nodes of a cluster.
func (s *site) parts() {
	step := func(use func(session)) { require.NoError(s, s.serve(server.Options{LogDir: s.TempDir()}, use)) }
	step(func(open session) { s.scribble(open); s.compact(open) })
	s.scribble(s.open(client.Spool()))
	step(func(open session) { assert.Equal(s, client.Plan{Keys: 4, Parts: 4}, must(open.Plan(s.ctx))(s)) })
	assert.EqualValues(s, 2, s.runPart(0, 3))
	assert.EqualValues(s, 1, s.runPart(2, 3))
	step(func(open session) {
		_, err := open.CommitPlan(s.ctx)
		require.ErrorIs(s, err, fault.Conflict)
		_, err = open.Collect(s.ctx, 0)
		require.ErrorIs(s, err, fault.Conflict)
	})
	assert.EqualValues(s, 1, s.runPart(1, 3))
	assert.Zero(s, s.runPart(1, 3))
	step(func(open session) {
		first := must(open.CommitPlan(s.ctx))(s)
		assert.EqualValues(s, 4, first.ReusedKeys)
		assert.Equal(s, first.Version, must(open.CommitPlan(s.ctx))(s).Version)
		s.verify(open)
	})
	s.checkPlain()
	_, err := compactor.RunPart(s.ctx, s.files, vfs.OS, 0, 3)
	require.ErrorIs(s, err, fault.NotFound)
	assert.Empty(s, s.list(s.files.Journal(), "plan"))
}

func (s *site) writesAfterPlan() {
	open := s.open()
	task := s.open(client.Spool())
	s.scribble(task)
	s.write(open, 0, 0, 2, 2)
	must(open.Plan(s.ctx))(s)
	s.write(task, 30, 30, 2, 2)
	s.runPart(0, 1)
	assert.Equal(s, s.cells, s.read(open))
	assert.GreaterOrEqual(s, must(open.CommitPlan(s.ctx))(s).ReusedKeys, uint64(2))
	s.checkPlain()
}

func (s *site) spoolAfterDetach() {
	open, task := s.open(), s.open(client.Spool())
	s.scribble(task)
	must(open.Detach(s.ctx))(s)
	refused := func() {
		_, err := task.Apply(s.ctx, task.u.PutValue(zarr.Whole(task.u.Shape()), 9))
		reason, _ := fault.ReasonOf(err)
		require.Equal(s, fault.JournalReplaced, reason, err)
	}
	late := task
	refused()
	assert.Empty(s, s.list(s.files.Journal(), ""), "the refused write has left something")

	open, task = s.open(), s.open(client.Spool())
	s.scribble(task)
	must(open.Detach(s.ctx))(s)
	open = s.open()
	refused()
	task = late
	refused()
	s.compact(open)
	s.checkPlain()
}

func (s *site) spoolsDuringDetach() {
	open := s.open()
	var tasks sync.WaitGroup
	underWay := make(chan struct{})
	for row := range int64(4) {
		task := s.open(client.Spool())
		tasks.Go(func() {
			for count := 0; ; count++ {
				cell, value := row*8*side+int64(count%(8*side)), uint8(1+count%251)
				_, err := task.Apply(s.ctx, task.u.PutValue(zarr.Box([]int64{cell / side, cell % side}, []int64{1, 1}), value))
				if err != nil {
					assert.ErrorIs(s, err, fault.Stale)
					return
				}
				if s.cells[cell] = value; row == 0 && count == 5 {
					close(underWay)
				}
			}
		})
	}
	<-underWay
	must(open.Detach(s.ctx))(s)
	tasks.Wait()
	s.checkPlain()
}

func (s *site) collectedSpools() {
	open := s.open()
	for round := range 2 {
		task := s.open(client.Spool())
		s.scribble(task)
		job := must(task.Job(s.ctx, "more"))(s)
		must(client.CreateArray[uint8](s.ctx, job, fmt.Sprint("v", round), spec()))(s)
		must(job.Apply(s.ctx, s.put(task.u, 3, 3, 20, 20)))(s)
		require.NoError(s, job.Commit(s.ctx))
		s.close(task)
		s.compact(open)
		must(open.Collect(s.ctx, 0))(s)
		assert.Empty(s, s.list(s.files.Journal(), "inbox"))
		assert.Len(s, s.list(s.files.Journal(), "rounds"), 1)
	}
	s.checkPlain()
}
