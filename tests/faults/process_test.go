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
	"github.com/zarrjournal/zarrjournal/internal/cli"
)

// patience is how long anything may take before it counts as hung.
const patience = 90 * time.Second

// child is a process that ends with its test at the latest.
type child struct {
	t      *testing.T
	cmd    *exec.Cmd
	output strings.Builder // both streams; read it only after the end
	done   chan struct{}
}

func launch(t *testing.T, cmd *exec.Cmd) *child {
	t.Helper()
	c := &child{t: t, cmd: cmd, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &c.output, &c.output
	require.NoError(t, cmd.Start())
	go func() {
		defer close(c.done)
		_ = cmd.Wait()
	}()
	t.Cleanup(func() { c.end(syscall.SIGKILL) })
	return c
}

// thisTest returns a command that runs the calling test alone, with a variable that tells it its part.
func thisTest(t *testing.T, variable, value string) *exec.Cmd {
	name, _, _ := strings.Cut(t.Name(), "/")
	cmd := exec.Command(os.Args[0], "-test.v", "-test.run=^"+name+"$")
	cmd.Env = append(os.Environ(), variable+"="+value)
	return cmd
}

func (c *child) send(signal syscall.Signal) { _ = c.cmd.Process.Signal(signal) }

func (c *child) pause() {
	c.send(syscall.SIGSTOP)
	counts.pauses.Add(1)
}

func (c *child) ended() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// code waits for the exit code, which is -1 after a signal.
func (c *child) code() int {
	c.t.Helper()
	select {
	case <-c.done:
	case <-time.After(patience):
		c.send(syscall.SIGQUIT)
		<-c.done
		require.Fail(c.t, "a process hangs", "%v\n%s", c.cmd.Args, &c.output)
	}
	return c.cmd.ProcessState.ExitCode()
}

func (c *child) end(signal syscall.Signal) int {
	c.send(signal)
	return c.code()
}

// kill reports whether the process was still there to be killed. If not, it must have done its job.
func (c *child) kill() bool {
	c.t.Helper()
	if c.end(syscall.SIGKILL) != -1 {
		c.succeeds()
		return false
	}
	counts.kills.Add(1)
	return true
}

func (c *child) succeeds() string {
	c.t.Helper()
	require.Zero(c.t, c.code(), "%v\n%s", c.cmd.Args, &c.output)
	return c.output.String()
}

// fails checks the exit code of a kind of error, and returns the output.
func (c *child) fails(kind fault.Kind) string {
	c.t.Helper()
	require.Equal(c.t, cli.ExitCode(kind), c.code(), "%v\n%s", c.cmd.Args, &c.output)
	return c.output.String()
}

// command prepares a command line, such as "zj tag", on the store.
func (s *site) command(words string, args ...string) *exec.Cmd {
	line := strings.Fields(words)
	cmd := exec.Command(filepath.Join(workshop, line[0]), append(append(line[1:], s.path), args...)...)
	cmd.Dir, cmd.SysProcAttr = workshop, &syscall.SysProcAttr{Credential: s.user}
	return cmd
}

func (s *site) run(words string, args ...string) *child {
	s.t.Helper()
	return launch(s.t, s.command(words, args...))
}

// serve starts a journald that compacts only when it must, and returns once that is the owner.
func (s *site) serve(flags ...string) *child {
	s.t.Helper()
	journald := s.run("journald", append([]string{"--compact-after=0"}, flags...)...)
	if !s.awaitOwner(journald) {
		require.Fail(s.t, "journald has ended", journald.output.String())
	}
	return journald
}

// awaitOwner reports whether a process became the owner before it ended.
func (s *site) awaitOwner(c *child) (owns bool) {
	s.t.Helper()
	await(s.t, "an owner", func() bool {
		record := s.owner()
		owns = record != nil && record.PID == c.cmd.Process.Pid
		return owns || c.ended()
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
