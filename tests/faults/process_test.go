package faults_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/tests/internal/child"
)

const patience = child.Patience

// process counts what is done to it.
type process struct{ *child.Process }

func launch(t *testing.T, cmd *exec.Cmd) *process {
	t.Helper()
	return &process{child.Start(t, cmd)}
}

// thisTest returns a command that runs the calling test alone, with a variable that tells it its part.
func thisTest(t *testing.T, variable, value string) *exec.Cmd {
	name, _, _ := strings.Cut(t.Name(), "/")
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+name+"$")
	cmd.Env = append(os.Environ(), variable+"="+value)
	return cmd
}

func (p *process) pause() {
	p.Signal(syscall.SIGSTOP)
	counts.pauses.Add(1)
}

// kill reports whether the process was still there to be killed. If not, it must have done its job.
func (p *process) kill() bool {
	if p.End(syscall.SIGKILL).Code != -1 {
		p.succeeds()
		return false
	}
	counts.kills.Add(1)
	return true
}

// succeeds and fails check the exit code, and return the output.
func (p *process) succeeds() string { return p.Exits(0).Output() }

func (p *process) fails(kind fault.Kind) string { return p.Exits(cli.ExitCode(kind)).Output() }

// command prepares a command line, such as "zj tag", on the store.
func (s *site) command(words string, args ...string) *exec.Cmd {
	line := strings.Fields(words)
	cmd := exec.Command(filepath.Join(workshop, line[0]), append(append(line[1:], s.path), args...)...)
	cmd.Dir, cmd.SysProcAttr = workshop, &syscall.SysProcAttr{Credential: s.user}
	return cmd
}

func (s *site) run(words string, args ...string) *process {
	s.t.Helper()
	return launch(s.t, s.command(words, args...))
}

// serve starts a journald that compacts only when it must, and returns once that is the owner.
func (s *site) serve(flags ...string) *process {
	s.t.Helper()
	journald := s.run("journald", append([]string{"--compact-after=0"}, flags...)...)
	if !s.awaitOwner(journald) {
		require.Fail(s.t, "journald has ended", journald.Wait().Output())
	}
	return journald
}

// awaitOwner reports whether a process became the owner before it ended.
func (s *site) awaitOwner(c *process) (owns bool) {
	s.t.Helper()
	await(s.t, "an owner", func() bool {
		record := s.owner()
		owns = record != nil && record.PID == c.PID()
		return owns || c.Ended()
	})
	return owns
}

// await polls on the test's own goroutine, and often enough to catch a process in the act.
func await(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for began := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		require.Less(t, time.Since(began), patience, "waiting for %s", what)
	}
}
