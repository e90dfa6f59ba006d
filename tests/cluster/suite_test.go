package cluster_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/service/server"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func runSuite(t *testing.T, newLocation func(*testing.T) string) {
	for name, test := range map[string]func(*site){
		"adoption copies nothing":                       (*site).adoption,
		"history, collection and restore":               (*site).history,
		"a tag outlives a collection and an edit":       (*site).taggedAndEdited,
		"outside edits":                                 (*site).outsideEdits,
		"a takeover needs the log":                      (*site).takeover,
		"spools without an owner":                       (*site).spoolsAlone,
		"spools beside an owner":                        (*site).spoolsBesideOwner,
		"tasks create the same array":                   (*site).spooledCreation,
		"spooled jobs, keys and refusals":               (*site).spooledJobs,
		"a spool that no longer fits":                   (*site).rejectedSpool,
		"a spooler does not outlive its journal":        (*site).spoolAfterDetach,
		"each spool beside a detach is kept or refused": (*site).spoolsDuringDetach,
		"collection leaves nothing of a merged spool":   (*site).collectedSpools,
		"a key belongs to the whole write":              (*site).keys,
		"a job erases no acknowledged write":            (*site).erasingJobs,
		"a job with a base":                             (*site).basedJobs,
		"parts may fail or run twice":                   (*site).parts,
		"writes after the plan are in the version":      (*site).writesAfterPlan,
	} {
		t.Run(name, func(t *testing.T) { test(newSite(t, newLocation)) })
	}
}

func (s *site) adoption() {
	origin := newSite(s.T, s.newLocation)
	first := origin.open()
	origin.scribble(first)
	origin.compact(first)
	must(first.Export(s.ctx, "latest", s.location))(s)
	s.cells = origin.cells
	adopted := slices.Clone(s.cells)

	open := s.open()
	assert.Zero(s, s.copies())
	assert.Equal(s, adopted, s.read(open))
	s.write(open, 10, 10, 12, 12)
	s.compact(open)
	s.checkPlain()
	assert.Equal(s, adopted, s.readVersion(open, 0))
	s.verify(open)
}

func (s *site) history() {
	open := s.open()
	s.scribble(open)
	assert.Equal(s, s.cells, s.read(open), "a live read")
	tagged, old := s.compact(open), slices.Clone(s.cells)
	must(open.Tag(s.ctx, "kept", "latest"))(s)
	s.write(open, 0, 0, side, side) // The tagged chunks then cannot be kept as differences.
	untagged := s.compact(open)
	s.scribble(open)
	s.compact(open)
	s.checkPlain()

	pinned := must(client.OpenArray[uint8](s.ctx, must(open.At(s.ctx, "kept"))(s), "u"))(s)
	assert.Equal(s, old[15*side+14:][:5], must(pinned.Read(s.ctx, zarr.Box([]int64{15, 14}, []int64{1, 5})))(s))
	assert.Contains(s, must(open.Collect(s.ctx, 0))(s).Versions, untagged)
	assert.Equal(s, 4, s.copies(), "only the tagged version's chunks")
	assert.Equal(s, s.cells, s.read(open))

	newest, newer := must(open.Tag(s.ctx, "newer", "latest"))(s), s.cells
	must(open.Restore(s.ctx, "kept", ""))(s)
	s.cells = old
	s.checkPlain()
	assert.Equal(s, newer, s.readVersion(open, newest))
	assert.Equal(s, old, s.readVersion(open, tagged))
	require.NoError(s, open.Untag(s.ctx, "kept"))
	require.NoError(s, open.Untag(s.ctx, "newer"))
	must(open.Collect(s.ctx, 0))(s)
	assert.Zero(s, s.copies(), "the newest version is stored once")
	s.scribble(open)
	s.compact(open)
	s.checkPlain()
	s.verify(open)
}

func (s *site) taggedAndEdited() {
	open := s.open()
	s.scribble(open)
	tagged := s.compact(open)
	must(open.Tag(s.ctx, "kept", "latest"))(s)
	must(open.Collect(s.ctx, 0))(s)
	s.edit(0, 0, 7)
	assert.Equal(s, s.cells, s.readVersion(open, tagged))
}

func (s *site) outsideEdits() {
	open := s.open()
	s.scribble(open)
	s.compact(open)
	s.close(open)
	placeChunk(s.cells, 0, 0, s.edit(0, 0, 7))

	open = s.open()
	assert.Equal(s, s.cells, s.read(open))
	placeChunk(s.cells, 0, 1, s.edit(0, 1, 8))
	s.write(open, 2, 12, 3, 8)
	s.compact(open)
	s.checkPlain()

	s.write(open, 20, 20, 2, 2)
	placeChunk(s.cells, 1, 1, s.edit(1, 1, 9))
	_, err := open.Compact(s.ctx)
	require.ErrorIs(s, err, fault.Conflict)
	must(open.Resolve(s.ctx, client.KeepEdits))(s)
	s.checkPlain()
	assert.Equal(s, s.cells, s.read(open))
}

// serve runs an owner while use runs, and ends it without a compaction.
func (s *site) serve(options server.Options, use func(session)) error {
	owner, err := server.Start(s.ctx, s.files, options)
	if err != nil {
		return err
	}
	open := s.open()
	use(open)
	s.close(open)
	return owner.Close(s.ctx, false)
}

func (s *site) takeover() {
	here, there := server.Options{LogDir: must(filepath.EvalSymlinks(s.TempDir()))(s)}, server.Options{LogDir: s.TempDir()}
	require.NoError(s, s.serve(here, s.scribble))
	err := s.serve(there, nil)
	require.ErrorIs(s, err, fault.Conflict)
	require.ErrorContains(s, cli.Advice.Add(err), "--log-dir "+here.LogDir)
	require.NoError(s, s.serve(here, func(open session) { s.compact(open) }))
	s.checkPlain()

	require.NoError(s, s.serve(there, s.scribble), "a drained log is not needed")
	require.NoError(s, s.serve(there, func(open session) { s.compact(open) }))
	kept := slices.Clone(s.cells)
	require.NoError(s, s.serve(here, s.scribble))
	there.AbandonLog = must(os.Hostname())(s) + ":" + here.LogDir
	require.NoError(s, s.serve(there, func(open session) { assert.Equal(s, kept, s.read(open)) }))
}
