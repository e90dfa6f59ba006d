package faults_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
)

// hasOwnMounts reports whether this process has mounts of its own. If not, it runs the calling test in one that has.
func hasOwnMounts(t *testing.T) bool {
	const variable = "ZJ_TEST_OWN_MOUNTS"
	if os.Getenv(variable) == "" {
		t.Parallel()
		probe := thisTest(t, variable, "1")
		probe.Args, probe.SysProcAttr = []string{probe.Args[0], "-test.run=^$"}, &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS}
		if err := probe.Run(); errors.Is(err, os.ErrPermission) {
			t.Skip("this user may not make a mount namespace")
		}
		inside := thisTest(t, variable, "1")
		// A whole test may outlast the patience for one process, which each of its steps has.
		inside.Args, inside.SysProcAttr = append(inside.Args, "-test.timeout=10m"), probe.SysProcAttr
		output, err := inside.CombinedOutput()
		require.NoError(t, err, "%s", output)
		require.Contains(t, string(output), "--- PASS")
		return false
	}
	return true
}

func mountMemory(t *testing.T, folder, options string) {
	require.NoError(t, syscall.Mount("tmpfs", folder, "tmpfs", 0, options))
	t.Cleanup(func() { _ = syscall.Unmount(folder, syscall.MNT_DETACH) })
}

// onSmallDisk gives a test a store on 64 MiB.
func onSmallDisk(t *testing.T, test func(s *site, fillDisk func() (free func()))) {
	if !hasOwnMounts(t) {
		return
	}
	s := newSite(t)
	disk := filepath.Dir(s.path)
	mountMemory(t, disk, "size=64m,mode=755")
	test(s, func() func() {
		ballast := filepath.Join(disk, "ballast")
		require.ErrorIs(t, os.WriteFile(ballast, make([]byte, 65*mebibyte), 0o600), syscall.ENOSPC)
		return func() { require.NoError(t, os.Remove(ballast)) }
	})
}

func TestWritersAreRefusedWhileCompactionStillHasRoom(t *testing.T) {
	onSmallDisk(t, func(s *site, _ func() func()) {
		const block, length = mebibyte / 4, 20 * mebibyte
		s.serve()
		s.do(create("u", layout(length, block+1)))
		want, rng := make([]int32, length), random(t)
		var refusal error
		at := 0
		for ; refusal == nil; at += block {
			cells := noise(rng, block)
			if refusal = s.try(write("u", at, cells...)); refusal == nil {
				copy(want[at:], cells)
			}
		}
		require.ErrorIs(t, refusal, fault.NoSpace)
		require.ErrorContains(t, refusal, "free some space")
		require.Greater(t, 4*at, 32*mebibyte, "it refused with half the disk free")
		s.endsWith(contents{"u": want})
	})
}

// A small write to each stored chunk takes little of the log, but a new copy of all.
func TestACompactionThatDoesNotFitKeepsTheWritesAndFreesItsSpace(t *testing.T) {
	onSmallDisk(t, func(s *site, _ func() func()) {
		const block, blocks = mebibyte / 4, 36
		s.serve()
		want := contents{"u": noise(random(t), blocks*block)}
		s.do(create("u", layout(blocks*block, block)))
		for at := 0; at < blocks*block; at += block {
			s.do(write("u", at, want["u"][at:at+block]...))
		}
		s.do(compact)
		for at := 0; at < blocks*block; at += block {
			want["u"][at] = 1
			s.do(write("u", at, 1))
		}
		s.run("compact").fails(fault.NoSpace)
		require.Less(t, diskUse(t, s.journal("chunks")), int64(blocks+1)*mebibyte)
		requireContents(t, want, s.live(), "a live read")
		require.NoError(t, syscall.Mount("", filepath.Dir(s.path), "", syscall.MS_REMOUNT, "size=128m"))
		s.endsWith(want)
	})
}

func TestADiskThatOthersFillLosesNothing(t *testing.T) {
	onSmallDisk(t, func(s *site, fillDisk func() func()) {
		const length = mebibyte / 4
		journald, rng := s.serve(), random(t)
		old := contents{"u": noise(rng, length)}
		s.do(create("u", layout(length, length/4)), write("u", 0, old["u"]...), compact, write("u", 0, 1))
		want := contents{"u": slices.Concat([]int32{1}, old["u"][1:])}

		free := fillDisk()
		require.ErrorIs(t, s.try(write("u", 0, noise(rng, length)...)), fault.NoSpace)
		s.run("compact").fails(fault.NoSpace)
		requireContents(t, want, s.live(), "a live read on a full disk")
		free()
		want["u"][1] = 2
		s.do(write("u", 1, 2))
		require.False(t, journald.Ended())

		free = fillDisk()
		journald.kill()
		s.run("compact").fails(fault.NoSpace)
		requireContents(t, old, s.pinned(client.Latest), "the last version on a full disk")
		free()
		s.endsWith(want)
	})
}

func noise(rng *rand.Rand, length int) []int32 {
	cells := make([]int32, length)
	for i := range cells {
		cells[i] = rng.Int32()
	}
	return cells
}
