// Package tests_test runs the commands, and what else crosses packages or processes.
package tests_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/tests/internal/child"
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
	if err := child.Build(binFolder); err != nil {
		return err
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

// succeeds runs a process that has to succeed, and returns its standard output.
func succeeds(t testing.TB, cmd *exec.Cmd) string {
	t.Helper()
	return child.Start(t, cmd).Exits(0).Stdout
}

// run runs one of the three commands to its end.
func run(t testing.TB, name string, args ...string) child.Exit {
	t.Helper()
	return child.Start(t, command(name, args...)).Wait()
}

// mustRun runs a command that has to succeed, and returns its standard output.
func mustRun(t testing.TB, name string, args ...string) string {
	t.Helper()
	return succeeds(t, command(name, args...))
}

// runJSON is mustRun with --json.
func runJSON[T any](t testing.TB, name string, args ...string) (result T) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(mustRun(t, name, append(args, "--json")...)), &result))
	return result
}

// startJournald returns once an owner of the store answers.
func startJournald(t testing.TB, store string, flags ...string) *child.Process {
	t.Helper()
	journald := child.Start(t, command("journald", append([]string{store}, flags...)...))
	if connect := run(t, "zj", "connect", store, "--wait", "1m"); connect.Code != 0 {
		require.Fail(t, "journald does not answer", "%s%s", connect.Stderr, journald.End(syscall.SIGKILL).Stderr)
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
	return succeeds(t, python)
}
