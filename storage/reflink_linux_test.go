//go:build cloud

package storage_test

import (
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// onXFS runs a test again in a process with mounts of its own, where TMPDIR is an XFS file system.
func onXFS(t *testing.T, test func()) {
	const variable = "ZJ_TEST_ON_XFS"
	if os.Getenv(variable) != "" {
		test()
		return
	}
	kinds, err := os.ReadFile("/proc/filesystems")
	require.NoError(t, err)
	if os.Geteuid() != 0 || !strings.Contains(string(kinds), "\txfs\n") {
		t.Skip("mounting XFS takes root, and a kernel that has it")
	}
	const script = `truncate -s 300M disk && mkfs.xfs -q -m reflink=1 disk && mkdir xfs && mount -o loop disk xfs &&
		TMPDIR=$PWD/xfs exec "$@"`
	self, err := os.Executable()
	require.NoError(t, err)
	inside := exec.Command("sh", "-c", script, "sh", self, "-test.v", "-test.run=^"+t.Name()+"$")
	inside.Dir, inside.Env = t.TempDir(), append(os.Environ(), variable+"=1")
	inside.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
	output, err := inside.CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.Contains(t, string(output), "--- PASS")
}

func TestRealReflinks(t *testing.T) {
	onXFS(t, func() {
		storagetest.Run(t, func(t *testing.T) storage.Store { return openOn(t, vfs.OS, t.TempDir()+"/s") })
		s := onDisk(t)
		plain, twins := shareEveryWay(s)
		requireTwinsSurviveAnOverwrite(s, vfs.OS, plain, twins)

		const size = 16 << 20
		large := s.MustPut(strings.Repeat("x", size))
		before, err := vfs.OS.Free(s.Location())
		require.NoError(t, err)
		require.NoError(t, s.MustStage("2").Publish(t.Context(), large.Key, "large", nil))
		require.NoError(t, os.Link(s.Journal().Name(large.Key), s.Plain().Name("linked")))
		copied, err := s.Unshare(t.Context(), large.Key)
		require.NoError(t, err)
		assert.Zero(t, copied)
		after, err := vfs.OS.Free(s.Location())
		require.NoError(t, err)
		assert.Less(t, before-after, int64(size/4), "publishing and unsharing take no space")
	})
}
