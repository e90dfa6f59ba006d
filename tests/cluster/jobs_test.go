package cluster_test

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func (s *site) series(in client.Scope, path string, length int64) *client.Array[uint8] {
	s.Helper()
	return must(client.CreateArray[uint8](s.ctx, in, path, zarr.Spec{Shape: []int64{length}, Chunks: []int64{4}}))(s)
}

func (s *site) seriesAt(in client.Scope, path string) *client.Array[uint8] {
	s.Helper()
	return must(client.OpenArray[uint8](s.ctx, in, path))(s)
}

func (s *site) values(in client.Scope, path string) []uint8 {
	s.Helper()
	array := s.seriesAt(in, path)
	return must(array.Read(s.ctx, zarr.Whole(array.Shape())))(s)
}

func span(first, count int64) zarr.Region { return zarr.Box([]int64{first}, []int64{count}) }

func (s *site) keys() {
	open := s.open()
	m, n, other := s.series(open, "m", 0), s.series(open, "n", 0), s.series(open, "other", 0)
	before := s.compact(open)
	day, first := client.Key("day 1"), client.Result{Appended: []client.Span{{Start: 0, Count: 1}}}
	repeat := client.Result{Appended: first.Appended, Repeated: true}
	assert.Equal(s, first, must(open.Apply(s.ctx, client.Append(m.Rows(0, []uint8{1}), n.Rows(0, []uint8{2})), day))(s))
	assert.Equal(s, first, must(open.Apply(s.ctx, client.Append(other.Rows(0, []uint8{3})), day))(s), "an unrelated array")
	added := s.series(open, "a", 1)

	var after uint64
	for range 2 {
		again := client.Append(added.Rows(0, []uint8{0}), n.Rows(0, []uint8{2}), m.Rows(0, []uint8{1}))
		assert.Equal(s, repeat, must(open.Apply(s.ctx, again, day))(s), "in another order, and with an array that was added")
		for name, op := range map[string][]client.Op{
			"other values":  {client.Append(m.Rows(0, []uint8{1}), n.Rows(0, []uint8{9}))},
			"more rows":     {client.Append(m.Rows(0, []uint8{1, 1}), n.Rows(0, []uint8{2, 2}))},
			"another place": {n.Put(span(0, 1), []uint8{2})},
			"another array": {client.Append(m.Rows(0, []uint8{1})), added.Put(span(0, 1), []uint8{5})},
		} {
			_, err := open.Apply(s.ctx, append(op, day)...)
			require.ErrorIs(s, err, fault.Conflict, name)
			require.ErrorContains(s, err, `"day 1"`, name)
		}
		assert.Equal(s, [][]uint8{{0}, {1}, {2}}, [][]uint8{s.values(open, "a"), s.values(open, "m"), s.values(open, "n")})
		after = s.compact(open)
	}

	corrected := func() error {
		_, err := open.Apply(s.ctx, client.Append(s.seriesAt(open, "n").Rows(0, []uint8{9})), day)
		return err
	}
	require.NoError(s, open.Delete(s.ctx, "n"))
	s.series(open, "n", 0)
	require.NoError(s, corrected(), "a replaced array starts afresh")
	must(open.Restore(s.ctx, fmt.Sprint(after), ""))(s)
	require.ErrorIs(s, corrected(), fault.Conflict, "a restore brings the key back")
	must(open.Restore(s.ctx, fmt.Sprint(before), ""))(s)
	require.NoError(s, corrected())
}

// eachKindOfJob runs a test for a job through the owner, and for a spooled one.
func (s *site) eachKindOfJob(test func(group string, options ...client.Option)) {
	test("direct")
	test("spooled", client.Spool())
}

func (s *site) erasingJobs() {
	s.eachKindOfJob(func(group string, options ...client.Option) {
		erasures := map[string]func(job *client.Job, path string){
			"replaces": func(job *client.Job, path string) {
				require.NoError(s, job.Delete(s.ctx, path))
				s.series(job, path, 1)
			},
			"removes": func(job *client.Job, path string) { require.NoError(s, job.Delete(s.ctx, path)) },
			"shrinks": func(job *client.Job, path string) {
				must(job.Apply(s.ctx, s.seriesAt(job, path).PutShape([]int64{1})))(s)
			},
		}
		open := s.open()
		for name := range erasures {
			s.series(open, group+"/"+name, 2)
		}
		s.close(open)
		// The task stays open while owners come and go. A direct one would be the owner itself.
		task, jobs := s.open(options...), map[string]*client.Job{}
		for name, erase := range erasures {
			require.NoError(s, s.seriesAt(task, group+"/"+name).Write(s.ctx, span(0, 1), []uint8{1}))
			jobs[name] = must(task.Job(s.ctx, name))(s)
			erase(jobs[name], group+"/"+name)
		}
		if len(options) == 0 {
			s.close(task)
		}

		spooler := s.open(client.Spool())
		require.NoError(s, s.seriesAt(spooler, group+"/shrinks").Write(s.ctx, span(1, 1), []uint8{7}))
		open = s.open()
		must(s.seriesAt(open, group+"/replaces").Append(s.ctx, 0, []uint8{7}))(s)
		s.compact(open)
		must(s.seriesAt(open, group+"/removes").Append(s.ctx, 0, []uint8{7}))(s)
		s.close(open)

		if len(options) == 0 {
			task = s.open()
		}
		for name, erase := range erasures {
			job := must(task.Job(s.ctx, name))(s)
			for range 2 {
				require.ErrorIs(s, job.Commit(s.ctx), fault.Conflict, name)
			}
			require.NoError(s, job.Abort(s.ctx), "it stays open")
			s.compact(task)
			assert.Contains(s, s.values(task, group+"/"+name), uint8(7))

			job = must(task.Job(s.ctx, name))(s)
			erase(job, group+"/"+name)
			s.scribble(spooler)
			require.NoError(s, job.Commit(s.ctx), "only earlier writes and those to other arrays have come")
		}
		s.compact(task)
		assert.Equal(s, []uint8{1}, s.values(task, group+"/shrinks"))
		s.close(task)
	})
}

func (s *site) basedJobs() {
	s.eachKindOfJob(func(path string, options ...client.Option) {
		open := s.open()
		array := s.series(open, path, 10)
		require.NoError(s, array.Write(s.ctx, span(0, 10), []uint8{1, 1, 1, 1, 1, 1, 1, 1, 1, 1}))
		base := s.compact(open)
		require.NoError(s, array.Write(s.ctx, span(1, 1), []uint8{2}))
		must(array.Append(s.ctx, 0, []uint8{0}))(s)
		s.compact(open)
		require.NoError(s, array.Write(s.ctx, span(5, 1), []uint8{2}))

		task := s.open(options...)
		try := func(ops ...client.Op) error {
			job := must(task.Job(s.ctx, "based", client.Base(base)))(s)
			must(job.Apply(s.ctx, ops...))(s)
			err := job.Commit(s.ctx)
			if err != nil {
				require.NoError(s, job.Abort(s.ctx))
			}
			return err
		}
		for name, op := range map[string]client.Op{
			"compacted":        array.PutValue(span(0, 2), 3),
			"waiting":          array.PutValue(span(5, 1), 3),
			"appended":         array.PutValue(span(10, 1), 3),
			"among the points": array.PutPoints([][]int64{{9}, {5}}, []uint8{3, 3}),
			"cut off":          array.PutShape([]int64{3}),
		} {
			require.ErrorIs(s, try(op), fault.Conflict, name)
		}
		job := must(task.Job(s.ctx, "based", client.Base(base)))(s)
		must(open.Collect(s.ctx, 0))(s)
		_, err := task.Job(s.ctx, "based", client.Base(base+1))
		require.ErrorIs(s, err, fault.Conflict)
		strided := zarr.Region{Start: []int64{0}, Count: []int64{4}, Step: []int64{2}}
		must(job.Apply(s.ctx, array.PutValue(strided, 3), array.PutPoints([][]int64{{7}, {3}}, []uint8{4, 4})))(s)
		require.NoError(s, job.Commit(s.ctx), "other cells of the same chunks")
		assert.Equal(s, []uint8{3, 2, 3, 4, 3, 2, 3, 4, 1, 1, 0}, s.values(open, path))
		s.close(task)
		s.close(open)
	})
}
