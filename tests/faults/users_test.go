package faults_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
)

// These users need no accounts.
const team = 61000

var (
	author    = &syscall.Credential{Uid: 61001, Gid: 61001, Groups: []uint32{team}}
	colleague = &syscall.Credential{Uid: 61002, Gid: 61002, Groups: []uint32{team}}
	stranger  = &syscall.Credential{Uid: 61003, Gid: 61003}
)

func (s *site) as(user *syscall.Credential) *site { return &site{t: s.t, path: s.path, user: user} }

// newSharedSite returns the author's store, in a folder where the team may write. It has a version,
// a waiting write and a journald.
func newSharedSite(t *testing.T, mode os.FileMode) (*site, *process) {
	if os.Geteuid() != 0 {
		t.Skip("only root can act as other users")
	}
	t.Parallel()
	s := newSite(t).as(author)
	require.NoError(t, os.Mkdir(s.path, 0))
	for folder, mode := range map[string]os.FileMode{filepath.Dir(s.path): 0o775, s.path: mode} {
		require.NoError(t, os.Chown(folder, int(author.Uid), team))
		require.NoError(t, os.Chmod(folder, mode))
	}
	journald := s.serve("--log-level=debug", "--listen=127.0.0.1:0")
	s.start()
	s.do(write("u", 1, 100))
	return s, journald
}

// loot returns all that the site's user can read of the store's files, also by knowing their names.
func (s *site) loot() []byte {
	cat := exec.Command("cat", files(s.t, filepath.Dir(s.path))...)
	cat.Dir, cat.SysProcAttr = workshop, &syscall.SysProcAttr{Credential: s.user}
	read, _ := cat.Output() // it fails for each file that it may not read
	require.NotNil(s.t, cat.ProcessState, "cat did not run")
	return read
}

func (s *site) requireShutOut(commands ...string) {
	token := s.owner().Token
	for _, command := range commands {
		args := map[string][]string{"zj read": {"u"}}[command]
		require.NotContains(s.t, s.run(command, args...).fails(fault.Denied), token)
	}
}

func TestAStrangerReadsNothingOfAPrivateStore(t *testing.T) {
	for user, mode := range map[*syscall.Credential]os.FileMode{stranger: 0o750, colleague: 0o700} {
		t.Run(fmt.Sprintf("%o", mode), func(t *testing.T) {
			s, _ := newSharedSite(t, mode)
			require.Contains(t, string(s.loot()), s.owner().Token, "the author reads all")
			require.Empty(t, s.as(user).loot())
			s.as(user).requireShutOut("zj connect", "zj read", "zj log", "compact")
			s.as(user).run("zj read", "u", "--version=1").fails(fault.Denied)
		})
	}
}

func TestAPrivateArrayStaysPrivateInTheJournal(t *testing.T) {
	s, _ := newSharedSite(t, 0o755)
	s.do(compact)
	require.NoError(t, os.Chmod(s.plain("w"), 0o700))
	secret := []int32{0x5ec2e7aa, 0x5ec2e7bb}
	s.do(write("w", 0, secret...))
	require.False(t, bytes.Contains(s.as(stranger).loot(), bytesOf(secret...)), "while the write waits")
	s.do(compact)
	require.True(t, bytes.Contains(s.loot(), bytesOf(secret...)))
	require.False(t, bytes.Contains(s.as(stranger).loot(), bytesOf(secret...)), "once it is compacted")
}

func TestAReaderPinsVersionsButCannotUseTheJournal(t *testing.T) {
	s, journald := newSharedSite(t, 0o755)
	reader := s.as(stranger)
	require.NotContains(t, string(reader.loot()), s.owner().Token)
	reader.requireShutOut("zj connect", "zj read", "compact")
	readsVersions := func() {
		require.Contains(t, reader.run("zj read", "u", "--version=latest", "--json").succeeds(), "[1,2,3,4,5,6,7,8]")
		for _, command := range []string{"zj log", "zj diff", "zj status", "zj verify"} {
			reader.run(command).succeeds()
		}
	}
	readsVersions()
	journald.kill()
	before := files(t, filepath.Dir(s.path))
	readsVersions()
	reader.run("journald").fails(fault.Denied)
	require.Equal(t, before, files(t, filepath.Dir(s.path)))
}

func TestAGroupThatMayWriteSharesTheJournal(t *testing.T) {
	for _, mode := range []os.FileMode{0o770, 0o775 | os.ModeSetgid} {
		t.Run(mode.String(), func(t *testing.T) {
			s, journald := newSharedSite(t, mode)
			theirs := s.as(colleague)
			require.Contains(t, theirs.run("zj read", "u", "--json").succeeds(), "[1,100,3,4,5,6,7,8]")
			require.NotContains(t, string(s.as(stranger).loot()), s.owner().Token)

			journald.kill()
			journald = theirs.serve()
			theirs.run("zj create", "v", "--shape=2", "--chunks=2", "--dtype=int32").succeeds()
			s.do(write("v", 0, 1), write("u", 7, 80))
			s.run("compact").succeeds()
			s.do(write("v", 1, 2), write("u", 6, 70))
			journald.kill()

			want := contents{"u": {1, 100, 3, 4, 5, 6, 70, 80}, "v": {1, 2}, "w": {9, 9}}
			s.run("compact").succeeds()
			theirs.run("zj gc", "--keep=0").succeeds()
			theirs.endsWith(want)
		})
	}
}

func TestTheTokenIsInNoLogAndNoProcessList(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	journald := s.serve("--log-level=debug", "--listen=127.0.0.1:0", "--compact-after=1ms")
	s.start()
	record := s.owner()
	listed := launch(t, exec.Command("ps", "eww", "-o", "command", "-p", fmt.Sprint(record.PID))).succeeds()
	require.Contains(t, listed, s.path)
	said := listed + s.run("zj status").succeeds() + s.run("zj status", "--json").succeeds() + s.run("zj log", "--json").succeeds() +
		s.run("journald", "--log-level=debug").fails(fault.Exists) + fmt.Sprintf("%v", record)
	journald.Signal(syscall.SIGTERM)
	require.Contains(t, journald.succeeds(), "serving")
	require.NotContains(t, said+journald.succeeds(), record.Token)
}
