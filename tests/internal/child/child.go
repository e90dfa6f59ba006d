// Package child builds the commands, and runs processes that end with their test at the latest.
package child

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience is how long anything may take before it counts as hung.
const Patience = 90 * time.Second

// Go returns a run of the go tool. It builds as users do, also when the tests run under the race detector,
// and so finds most of its work in the cache.
func Go(arguments ...string) *exec.Cmd {
	tool := exec.Command("go", arguments...)
	tool.Env = append(os.Environ(), "CGO_ENABLED=0")
	return tool
}

// Build puts journald, compact and zj in a folder, as one program under three names.
func Build(folder string) error {
	output, err := Go("build", "-o", filepath.Join(folder, "zj"), "github.com/zarrjournal/zarrjournal/cmd/zj").CombinedOutput()
	if err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return errors.Join(os.Symlink("zj", filepath.Join(folder, "journald")), os.Symlink("zj", filepath.Join(folder, "compact")))
}

// Exit is how a process ended. Its code is -1 after a signal.
type Exit struct {
	Code           int
	Stdout, Stderr string
}

// Output is both streams.
func (e Exit) Output() string { return e.Stdout + e.Stderr }

// Process is a command that was started.
type Process struct {
	t    testing.TB
	cmd  *exec.Cmd
	done chan struct{}
	exit Exit
}

// Start starts a command, and kills it when the test ends.
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(t, cmd.Start())
	p := &Process{t: t, cmd: cmd, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		_ = cmd.Wait()
		p.exit = Exit{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
	}()
	t.Cleanup(func() { p.End(syscall.SIGKILL) })
	return p
}

// PID is the process's id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// String is the command line.
func (p *Process) String() string { return p.cmd.String() }

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Ended does not wait.
func (p *Process) Ended() bool {
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

// Wait fails the test, with the process's goroutines, if it hangs.
func (p *Process) Wait() Exit {
	p.t.Helper()
	select {
	case <-p.done:
	case <-time.After(Patience):
		p.Signal(syscall.SIGQUIT)
		<-p.done
		require.Fail(p.t, "a process hangs", "%v\n%s", p, p.exit.Output())
	}
	return p.exit
}

// End sends a signal and waits.
func (p *Process) End(signal syscall.Signal) Exit {
	p.t.Helper()
	p.Signal(signal)
	return p.Wait()
}

// Exits waits, and checks the exit code.
func (p *Process) Exits(code int) Exit {
	p.t.Helper()
	exit := p.Wait()
	require.Equal(p.t, code, exit.Code, "%v\n%s", p, exit.Output())
	return exit
}
