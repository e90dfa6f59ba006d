package cluster_test

import (
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal"
	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/server"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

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
	assert.Empty(s, s.list(s.files.Journal(), "inbox/frames"))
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
	must(task.Apply(s.ctx, s.put(task.u, 0, 0, 2, 2), client.Key("once")))(s)
	must(task.Apply(s.ctx, task.u.PutValue(corner, 9), client.Key("once")))(s)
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

	_, err := task.u.Append(s.ctx, 0, make([]byte, side))
	assert.ErrorContains(s, err, "append")
	_, err = task.u.Read(s.ctx, corner)
	assert.ErrorContains(s, err, "cannot read back")
	_, err = task.Tag(s.ctx, "name", "latest")
	assert.ErrorContains(s, err, "spool mode")
	_, err = task.Apply(s.ctx, task.u.PutValue(zarr.Box([]int64{side, 0}, []int64{1, 1}), 1))
	assert.ErrorIs(s, err, fault.OutOfBounds)
	s.close(task)
	open := s.open()
	s.compact(open)
	s.checkPlain()

	// A frame without a ticket may be a running task's, until it is a week old.
	recent := s.list(s.files.Journal(), "inbox/frames")
	require.Len(s, recent, 1)
	must(s.files.Put(s.ctx, "inbox/frames/KILLED-1000000000", strings.NewReader("frame")))(s)
	must(open.Collect(s.ctx, 0))(s)
	assert.Equal(s, recent, s.list(s.files.Journal(), "inbox/frames"))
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
	assert.Len(s, s.list(s.files.Journal(), "inbox/frames"), 1)
	must(open.Resolve(s.ctx, client.KeepEdits))(s)
	assert.True(s, must(open.Status(s.ctx))(s).Complete)
	assert.Empty(s, s.list(s.files.Journal(), "inbox/frames"))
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
