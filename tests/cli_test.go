package tests_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	npyio "codeberg.org/sbinet/npyio/npy"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/tests/internal/child"
)

func saveRow[T any](t *testing.T, values ...T) string {
	file, err := os.Create(filepath.Join(t.TempDir(), "row.npy"))
	require.NoError(t, err)
	require.NoError(t, npyio.Write(file, values))
	require.NoError(t, file.Close())
	return file.Name()
}

// newRowStore has an array "u" of six int32 in chunks of four.
func newRowStore(t *testing.T) string {
	store := newStore(t)
	mustRun(t, "zj", "create", store, "u", "--shape", "6", "--chunks", "4", "--dtype", "int32")
	return store
}

func readRow(t *testing.T, store string, flags ...string) []int32 {
	t.Helper()
	return runJSON[struct{ Values []int32 }](t, "zj", append([]string{"read", store, "u"}, flags...)...).Values
}

// refuses checks a command's exit code, and that its error is one line of JSON with a kind and a cause.
func refuses(t *testing.T, kind fault.Kind, cause, name string, args ...string) {
	t.Helper()
	got := run(t, name, append(args, "--json")...)
	var report struct {
		Error string
		Code  fault.Kind
	}
	require.NoError(t, json.Unmarshal([]byte(got.Stderr), &report), "%v: %+v", args, got)
	assert.Equal(t, kind, report.Code, "%v: %s", args, report.Error)
	assert.Equal(t, cli.ExitCode(kind), got.Code, args)
	assert.Contains(t, report.Error, cause, args)
}

func TestCommandsWorkWithAndWithoutJournald(t *testing.T) {
	for _, standing := range []bool{false, true} {
		store := newRowStore(t)
		if standing {
			startJournald(t, store)
		}
		assert.Equal(t, "wrote u[3:5]\n", mustRun(t, "zj", "write", store, "u", saveRow[int32](t, 7, -8), "--at", "3"))
		assert.Equal(t, " 0  0  0  7 -8  0\n", mustRun(t, "zj", "read", store, "u"))
		assert.Equal(t, "-8\n", mustRun(t, "zj", "read", store, "u", "--region=-2"))
		if !standing {
			status := runJSON[client.Status](t, "zj", "status", store)
			assert.False(t, status.Complete)
			assert.EqualValues(t, 2, status.WaitingWrites)
			assert.NoFileExists(t, filepath.Join(store, "u/c/0"))
		}
		assert.Regexp(t, `^version \d: [^\n]+\n$`, mustRun(t, "compact", store))
		assert.Contains(t, mustRun(t, "compact", store), "nothing was waiting")
		assert.Contains(t, mustRun(t, "zj", "status", store), "plain view  complete")
		assert.Equal(t, []int32{0, 7, 0}, readRow(t, store, "--version", "latest", "--region", "1::2"))
		assert.Empty(t, runJSON[client.Verification](t, "zj", "verify", store).Problems)
	}
}

func TestStatusShowsAllThatJournaldReports(t *testing.T) {
	store := newRowStore(t)
	journald := startJournald(t, store)
	mustRun(t, "zj", "write", store, "u", saveRow[int32](t, 1), "--job", "open")
	mustRun(t, "compact", store)
	connected, err := client.Connect(t.Context(), store, client.WithoutCompaction())
	require.NoError(t, err)
	want, err := connected.Status(t.Context())
	require.NoError(t, errors.Join(err, connected.Close(t.Context())))
	assert.Equal(t, want, runJSON[client.Status](t, "zj", "status", store))

	require.Zero(t, journald.End(syscall.SIGTERM).Code)
	assert.Empty(t, runJSON[client.Status](t, "zj", "status", store).URL, "it would end with the command")
}

func TestFilesFromNumPyComeBackTheSame(t *testing.T) {
	folder := filepath.Dir(newStore(t))
	runPython(t, folder, `
import json, subprocess, sys, numpy as np, zarr
def zj(*args): return subprocess.run([sys.argv[1] + "/zj", *args], check=True, stdout=subprocess.PIPE).stdout
def axes(shape): return ",".join(map(str, shape))
grid = np.arange(60).reshape(3, 4, 5)
cases = {
    "bool": grid % 3 == 0, "int8": (-grid).astype("i1"), "uint16": grid.astype(">u2"), "float16": grid.astype("f2") / 4,
    "float64": np.asfortranarray(grid.astype(">f8")), "complex64": (grid + 1j).astype(">c8"), "int64": np.array(5),
    "datetime64[s]": grid.astype(">M8[s]"), "U2": grid.astype(">U2"), "S2": grid.astype("S2"), "uint8": np.zeros((0, 3), "u1"),
    '[["x", "int32"], ["y", "float64"]]': np.array([(1, 2.5), (3, 4.5)], [("x", ">i4"), ("y", "<f8")]),
    "int32": np.asfortranarray(np.arange(5_000_000, dtype="i4").reshape(50, 250, 400)),
}
for i, (dtype, x) in enumerate(cases.items()):
    np.save("in.npy", x)
    zj("create", "data.zarr", f"g/a{i}", "--dtype", dtype, "--shape", axes(n + 1 for n in x.shape), "--chunks", axes(n // 3 + 1 for n in x.shape))
    zj("write", "data.zarr", f"g/a{i}", "in.npy", "--at", axes([1] * x.ndim))
    zj("read", "data.zarr", f"g/a{i}", "--region", axes(["1:"] * x.ndim), "-o", "out.npy")
    out = np.load("out.npy")
    assert out.shape == x.shape and out.dtype == x.dtype.newbyteorder("<") and (out == x).all(), dtype
    if x.dtype.kind in "biufU" and x.size < 100:
        assert json.loads(zj("read", "data.zarr", f"g/a{i}", "--region", axes(["1:"] * x.ndim), "--json"))["values"] == x.tolist(), dtype
subprocess.run([sys.argv[1] + "/compact", "data.zarr"], check=True)
for i, x in enumerate(cases.values()):
    assert (zarr.open_group("data.zarr")[f"g/a{i}"][(slice(1, None),) * x.ndim] == x).all(), i
zj("read", "data.zarr", f"g/a{i}", "--version", "latest", "--region", "1::2,...,-1", "-o", "out.npy")
assert (np.load("out.npy")[:, 1:] == x[::2, :, -1]).all()
`, binFolder)
}

func TestCommandsRefuseBadInputAndChangeNothing(t *testing.T) {
	store, absent, row := newRowStore(t), newStore(t), saveRow[int32](t, 1, 2)
	mustRun(t, "compact", store)
	whole, err := os.ReadFile(row)
	require.NoError(t, err)
	fileOf := func(data string) string {
		name := filepath.Join(t.TempDir(), "bad.npy")
		require.NoError(t, os.WriteFile(name, []byte(data), 0o600))
		return name
	}
	output := filepath.Join(t.TempDir(), "out.npy")
	for _, c := range []struct {
		kind  fault.Kind
		cause string
		args  []string
	}{
		{fault.Invalid, "unknown command", []string{"frobnicate"}},
		{fault.Invalid, "unknown flag", []string{"status", store, "--nope"}},
		{fault.Invalid, "got 1 argument, but takes STORE ARRAY FILE", []string{"write", store}},
		{fault.Invalid, "int33", []string{"create", absent, "u", "--shape", "4", "--chunks", "2", "--dtype", "int33"}},
		{fault.Invalid, `".."`, []string{"create", absent, "../u", "--shape", "4", "--chunks", "2", "--dtype", "int32"}},
		{fault.Invalid, "format 3", []string{"create", store, "v", "--shape", "4", "--chunks", "2", "--dtype", "int32", "--zarr-format", "2"}},
		{fault.Exists, "/u", []string{"create", store, "u", "--shape", "4", "--chunks", "2", "--dtype", "int32"}},
		{fault.Exists, "in the way", []string{"create", store, "u/v", "--shape", "4", "--chunks", "2", "--dtype", "int32"}},
		{fault.OutOfBounds, "[5:7]", []string{"write", store, "u", row, "--at", "5", "--job", "j"}},
		{fault.Invalid, "each axis", []string{"write", store, "u", row, "--at", "0,0"}},
		{fault.Invalid, "no axis 1", []string{"write", store, "u", row, "--append", "1"}},
		{fault.Invalid, "float32", []string{"write", store, "u", saveRow[float32](t, 1)}},
		{fault.Invalid, "cut short", []string{"write", store, "u", fileOf(string(whole[:len(whole)-1]))}},
		{fault.Invalid, ".npy file", []string{"write", store, "u", fileOf(string(whole[:30]))}},
		{fault.Invalid, ".npy file", []string{"write", store, "u", fileOf("1,2\n3,4\n")}},
		{fault.NotFound, "nope", []string{"write", store, "nope", row}},
		{fault.OutOfBounds, "0:7", []string{"read", store, "u", "--region", "0:7", "-o", output}},
		{fault.Invalid, "::0", []string{"read", store, "u", "--region", "::0"}},
		{fault.Invalid, "regular file", []string{"read", store, "u", "-o", t.TempDir()}},
		{fault.NotFound, "99", []string{"read", store, "u", "--version", "99"}},
		{fault.NotFound, "nope", []string{"job", "commit", store, "nope"}},
		{fault.Invalid, "--keep", []string{"gc", store, "--keep", "7"}},
		{fault.Invalid, "--keep", []string{"resolve", store, "--keep", "both"}},
		{fault.NotFound, "no store", []string{"write", absent, "u", row}},
		{fault.NotFound, "no store", []string{"status", absent}},
		{fault.Invalid, "give s3://bucket/data.zarr", []string{"status", "s3:/bucket/data.zarr"}},
		{fault.NotFound, "not a Zarr store", []string{"coverage", filepath.Dir(row)}},
	} {
		refuses(t, c.kind, c.cause, "zj", c.args...)
	}
	refuses(t, fault.NotFound, "no store", "compact", absent)
	assert.Regexp(t, `^compact: there is no store[^\n]+\n$`, run(t, "compact", absent).Stderr)

	status := runJSON[client.Status](t, "zj", "status", store)
	assert.True(t, status.Complete)
	assert.Empty(t, status.Jobs)
	for _, untouched := range []string{absent, output} {
		left, err := os.ReadDir(filepath.Dir(untouched))
		require.NoError(t, err)
		assert.Empty(t, left)
	}
}

func TestCommandsKeepHistory(t *testing.T) {
	store := newRowStore(t)
	for i := range int32(3) {
		mustRun(t, "zj", "write", store, "u", saveRow(t, i+1))
		compact := command("compact", store)
		compact.Env = append(os.Environ(), fmt.Sprint("ZJ_MESSAGE=run ", i+1))
		succeeds(t, compact)
	}
	mustRun(t, "zj", "tag", store, "first", "1")
	assert.Equal(t, map[string]int{"first": 1}, runJSON[map[string]int](t, "zj", "tag", store))
	assert.Contains(t, mustRun(t, "zj", "__complete", "restore", store, ""), "first\nlatest\n")
	assert.Contains(t, mustRun(t, "zj", "__complete", "read", store, ""), "u\n")
	log := runJSON[[]client.Version](t, "zj", "log", store, "-n", "3")
	require.Len(t, log, 3)
	assert.Equal(t, []any{"run 3", []string{"first"}}, []any{log[0].Message, log[2].Tags})
	assert.Contains(t, mustRun(t, "zj", "diff", store, "first"), "u: 1 chunk changed")
	assert.Positive(t, runJSON[client.Summary](t, "zj", "status", store).HistoryBytes)

	assert.Empty(t, runJSON[client.Collection](t, "zj", "gc", store).Versions)
	assert.Contains(t, runJSON[client.Collection](t, "zj", "gc", store, "--keep", "0", "--dry-run").Versions, uint64(2))
	assert.EqualValues(t, 2, readRow(t, store, "--version", "2")[0])
	assert.Contains(t, runJSON[client.Collection](t, "zj", "gc", store, "--keep", "0").Versions, uint64(2))
	refuses(t, fault.NotFound, "collected", "zj", "read", store, "u", "--version", "2")

	exported := newStore(t)
	mustRun(t, "zj", "export", store, exported, "--version", "3")
	assert.Equal(t, "restored first as version 4\n", mustRun(t, "zj", "restore", store, "first"))
	mustRun(t, "zj", "tag", store, "first", "--delete")
	assert.Positive(t, runJSON[client.Collection](t, "zj", "gc", store, "--keep", "0").FreedBytes)
	mustRun(t, "zj", "detach", store)
	for plain, first := range map[string]int32{store: 1, exported: 3} {
		assert.Contains(t, mustRun(t, "zj", "status", plain), "has no journal")
		assert.Equal(t, "[]\n", mustRun(t, "zj", "job", "list", plain, "--json"))
		for _, verb := range []string{"log", "verify", "gc", "tag", "resolve", "detach"} {
			refuses(t, fault.NotFound, "has no journal", "zj", verb, plain)
		}
		assert.NoDirExists(t, plain+".journal")
		assert.Equal(t, first, readRow(t, plain)[0])
	}
}

func TestCommandsAppendOnceAndCommitJobs(t *testing.T) {
	store, row := newRowStore(t), saveRow[int32](t, 1, 2)
	appendOnce := []string{"write", store, "u", row, "--append", "0", "--key", "day-1", "--json"}
	assert.JSONEq(t, `{"start": [6], "count": [2], "repeated": false}`, mustRun(t, "zj", appendOnce...))
	mustRun(t, "compact", store)
	assert.JSONEq(t, `{"start": [6], "count": [2], "repeated": true}`, mustRun(t, "zj", appendOnce...))
	assert.Equal(t, "u: 2 of 8 cells written\n  missing [0:6]\n", mustRun(t, "zj", "coverage", store))
	refuses(t, fault.NotFound, "lacks 6 cells", "zj", "coverage", store, "u", "--check")

	for _, at := range []string{"0", "2", "4"} {
		mustRun(t, "zj", "write", store, "u", row, "--at", at, "--job", "kept")
	}
	mustRun(t, "zj", "write", store, "u", saveRow[int32](t, 9), "--job", "dropped")
	assert.Len(t, runJSON[[]client.JobInfo](t, "zj", "job", "list", store), 2)
	assert.Equal(t, []int32{0, 0, 0, 0, 0, 0, 1, 2}, readRow(t, store))
	assert.EqualValues(t, 9, readRow(t, store, "--job", "dropped")[0])
	mustRun(t, "zj", "job", "commit", store, "kept")
	mustRun(t, "zj", "job", "abort", store, "dropped")
	assert.Equal(t, []int32{1, 2, 1, 2, 1, 2, 1, 2}, readRow(t, store))
	refuses(t, fault.NotFound, "run `compact`", "zj", "coverage", store, "--check")
	mustRun(t, "compact", store)
	mustRun(t, "zj", "coverage", store, "--check")
}

func TestCommandsResolveConflictsAndReportDamage(t *testing.T) {
	store := newRowStore(t)
	mustRun(t, "zj", "write", store, "u", saveRow[int32](t, 1, 2, 3, 4, 5, 6))
	mustRun(t, "compact", store)
	mustRun(t, "zj", "write", store, "u", saveRow[int32](t, 9))
	require.NoError(t, os.Remove(filepath.Join(store, "u/c/0")))
	refuses(t, fault.Conflict, "u/c/0", "compact", store)
	assert.Equal(t, "u/c/0\n", mustRun(t, "zj", "resolve", store))
	mustRun(t, "zj", "resolve", store, "--keep", "writes")
	assert.Equal(t, []int32{9, 0, 0, 0, 5, 6}, readRow(t, store))

	require.NoError(t, os.RemoveAll(store+".journal/chunks"))
	refuses(t, fault.Damaged, "damaged", "zj", "verify", store)
	folder := t.TempDir()
	refuses(t, fault.Damaged, "u/c/", "zj", "read", store, "u", "--version", "1", "-o", filepath.Join(folder, "u.npy"))
	left, err := os.ReadDir(folder)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestCommandsServeWhoMayOnlyRead(t *testing.T) {
	store, outputs := newRowStore(t), t.TempDir()
	mustRun(t, "zj", "write", store, "u", saveRow[int32](t, 4))
	mustRun(t, "compact", store)
	compacted := filepath.Join(filepath.Dir(store), "compacted.zarr")
	mustRun(t, "zj", "rechunk", store, compacted, "--journal")
	mustRun(t, "zj", "write", store, "u", saveRow[int32](t, 5))
	require.NoError(t, os.Chmod(outputs, 0o777))
	var nobody *syscall.Credential
	if os.Getuid() == 0 { // whom no permission stops
		nobody = &syscall.Credential{Uid: 65534, Gid: 65534}
		require.NoError(t, os.Chmod(filepath.Dir(outputs), 0o755))
	} else {
		chmod := func(mode string) { succeeds(t, exec.Command("chmod", "-R", mode, filepath.Dir(store))) }
		chmod("u-w")
		defer chmod("u+w")
	}
	asReader := func(args ...string) *child.Process {
		zj := command("zj", args...)
		zj.SysProcAttr = &syscall.SysProcAttr{Credential: nobody}
		return child.Start(t, zj)
	}
	assert.Equal(t, "4 0 0 0 0 0\n", asReader("read", store, "u", "--version", "latest").Exits(0).Stdout)
	assert.Contains(t, asReader("status", store).Exits(0).Stdout, "holds version 1")
	for _, args := range [][]string{{"log"}, {"tag"}, {"verify"}, {"diff", "0", "1"}, {"export", filepath.Join(outputs, "copy.zarr")}} {
		asReader(append([]string{args[0], store}, args[1:]...)...).Exits(0)
	}
	rechunk := []string{"rechunk", store, filepath.Join(outputs, "rechunked.zarr"), "--compressor", "gzip"}
	assert.Contains(t, asReader(rechunk...).Exits(cli.ExitCode(fault.Denied)).Stderr, "--version latest", "a write is waiting")
	asReader(append(rechunk, "--version", "latest")...).Exits(0)
	asReader("rechunk", compacted, filepath.Join(outputs, "current.zarr")).Exits(0)
	live := asReader("read", store, "u").Wait()
	assert.Equal(t, cli.ExitCode(fault.Denied), live.Code)
	assert.Contains(t, live.Stderr, "--version latest")
}

func TestProcessesCreateWriteAndCompactAtOnce(t *testing.T) {
	for _, format := range []string{"2", "3"} {
		store := newStore(t)
		var processes []*child.Process
		for i := range int32(8) {
			script := `zj create "$0" u --shape 8 --chunks 8 --dtype int32 --zarr-format $1 && zj write "$0" u "$2" --at $3`
			if i%4 == 0 {
				script += ` && compact "$0"`
			}
			shell := exec.Command("sh", "-c", script, store, format, saveRow(t, i+1), fmt.Sprint(i))
			shell.Env = append(os.Environ(), "PATH="+binFolder)
			processes = append(processes, child.Start(t, shell))
		}
		for _, p := range processes {
			p.Exits(0)
		}
		mustRun(t, "compact", store)
		assert.Equal(t, []int32{1, 2, 3, 4, 5, 6, 7, 8}, readRow(t, store, "--version", "latest"))
		mustRun(t, "zj", "verify", store)
	}
}

func TestCommandsExplainThemselves(t *testing.T) {
	for _, name := range []string{"zj", "compact", "journald"} {
		assert.True(t, strings.HasPrefix(mustRun(t, name, "--version"), name+" version "))
		assert.Contains(t, mustRun(t, name, "--help"), "Exit codes:")
	}
	assert.Contains(t, mustRun(t, "zj", "completion", "bash"), "__start_zj")
}

func TestANodeIsNotTakenForAStoreOfItsOwn(t *testing.T) {
	store := newStore(t)
	mustRun(t, "zj", "create", store, "g/u", "--shape", "4", "--chunks", "2", "--dtype", "int32")
	mustRun(t, "compact", store)
	for _, line := range [][]string{{"zj", "status"}, {"zj", "log"}, {"zj", "coverage"}, {"compact"}} {
		refuses(t, fault.Invalid, `name "g/u" as the path`, line[0], append(line[1:], store+"/g/u")...)
	}
}
