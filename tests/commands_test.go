package tests_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// binFolder holds journald, compact and zj, built once for all tests.
var binFolder string

func TestMain(m *testing.M) {
	if err := buildAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func buildAndRun(m *testing.M) (err error) {
	if binFolder, err = os.MkdirTemp("", "zj-bin-"); err != nil {
		return err
	}
	defer os.RemoveAll(binFolder)
	if output, err := exec.Command("go", "build", "-o", binFolder, "../cmd/journald", "../cmd/compact", "../cmd/zj").CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	if err := os.Chmod(binFolder, 0o755); err != nil { // some tests run them as another user
		return err
	}
	m.Run()
	return nil
}

// newStore returns the path of a store that does not exist yet.
func newStore(t testing.TB) string {
	folder, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	return filepath.Join(folder, "data.zarr")
}

// command prepares one of the three commands.
func command(name string, args ...string) *exec.Cmd {
	return exec.Command(filepath.Join(binFolder, name), args...)
}

// exit is how a process ended. Its code is -1 after a signal.
type exit struct {
	code           int
	stdout, stderr string
}

// process is a running command, which is killed at the end of its test.
type process struct {
	*exec.Cmd
	ended chan struct{}
	exit  exit
}

func start(t testing.TB, cmd *exec.Cmd) *process {
	t.Helper()
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	require.NoError(t, cmd.Start())
	p := &process{Cmd: cmd, ended: make(chan struct{})}
	go func() {
		_ = cmd.Wait()
		p.exit = exit{cmd.ProcessState.ExitCode(), stdout.String(), stderr.String()}
		close(p.ended)
	}()
	t.Cleanup(func() { p.kill() })
	return p
}

func (p *process) wait() exit {
	<-p.ended
	return p.exit
}

func (p *process) signal(signal syscall.Signal) { _ = p.Process.Signal(signal) }

// kill is kill -9.
func (p *process) kill() exit {
	p.signal(syscall.SIGKILL)
	return p.wait()
}

// stop asks for a clean exit.
func (p *process) stop() exit {
	p.signal(syscall.SIGTERM)
	return p.wait()
}

// succeeds waits for the process, and returns its standard output.
func (p *process) succeeds(t testing.TB) string {
	t.Helper()
	require.Zero(t, p.wait().code, "%v: %s", p.Args, p.exit.stderr)
	return p.exit.stdout
}

// run runs one of the three commands to its end.
func run(t testing.TB, name string, args ...string) exit {
	t.Helper()
	return start(t, command(name, args...)).wait()
}

// mustRun runs a command that has to succeed, and returns its standard output.
func mustRun(t testing.TB, name string, args ...string) string {
	t.Helper()
	return start(t, command(name, args...)).succeeds(t)
}

// runJSON is mustRun with --json.
func runJSON[T any](t testing.TB, name string, args ...string) (result T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(mustRun(t, name, append(args, "--json")...)), &result))
	return result
}

// startJournald returns once an owner of the store answers.
func startJournald(t testing.TB, store string, flags ...string) *process {
	t.Helper()
	journald := start(t, command("journald", append([]string{store}, flags...)...))
	if connect := run(t, "zj", "connect", store, "--wait", "1m"); connect.code != 0 {
		require.Fail(t, "journald does not answer", "%s%s", connect.stderr, journald.kill().stderr)
	}
	return journald
}

// runPython runs a script in a folder, and returns its standard output.
func runPython(t testing.TB, folder, script string, args ...string) string {
	t.Helper()
	fallback, err := filepath.Abs("../.venv/bin/python")
	require.NoError(t, err)
	python := exec.Command(cmp.Or(os.Getenv("ZJ_PYTHON"), fallback), append([]string{"-c", script}, args...)...)
	python.Dir = folder
	return start(t, python).succeeds(t)
}
