package scratch

import (
	"errors"
	"fmt"
	"hash/crc32"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	folderPrefix = "zarrjournal-"
	socketName   = "socket"
	// maxSocketPath is what macOS allows; Linux allows 107.
	maxSocketPath = 103
)

// Socket is a Unix socket that anybody may connect to. It has a folder of its own, so that nobody
// else can take its name. If its process is killed, the user's next [Listen] on this host removes it.
type Socket struct {
	net.Listener
	// folder stays open for its lock, which shows that this process lives.
	folder *os.File
}

// Listen makes a socket.
func Listen() (*Socket, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	// Hosts may share a temporary folder, and need not see each other's locks.
	parent, lockedHere := os.TempDir(), fmt.Sprintf("-%08x", crc32.ChecksumIEEE([]byte(host)))
	if !filepath.IsAbs(parent) || len(filepath.Join(parent, folderPrefix+"4294967295"+lockedHere, socketName)) > maxSocketPath {
		parent = "/tmp"
	}
	removeAbandoned(parent, lockedHere)
	name, err := os.MkdirTemp(parent, folderPrefix)
	if err != nil {
		return nil, err
	}
	s := &Socket{}
	if s.folder, err = lock(name); err == nil && os.Rename(name, name+lockedHere) == nil {
		name += lockedHere // where locks fail, the folder never gets a name that others would remove
	}
	if s.Listener, err = ListenAt(filepath.Join(name, socketName)); err == nil {
		if err = os.Chmod(name, 0o711); err == nil {
			return s, nil
		}
		_ = s.Close()
	}
	_ = s.folder.Close()
	return nil, errors.Join(err, os.RemoveAll(name))
}

// ListenAt makes another socket that anybody may connect to, in the folder of a [Socket].
func ListenAt(path string) (net.Listener, error) {
	listener, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if err := os.Chmod(path, 0o666); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// Path is where the socket is.
func (s *Socket) Path() string { return s.Addr().String() }

// Remove removes the socket and its folder.
func (s *Socket) Remove() error {
	defer s.folder.Close()
	return os.RemoveAll(filepath.Dir(s.Path()))
}

// lock opens and locks a folder of this user. It does not wait.
func lock(name string) (*os.File, error) {
	folder, err := os.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil, err
	}
	info, err := folder.Stat()
	if err == nil && int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() {
		err = os.ErrPermission
	}
	if err == nil {
		err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

// removeAbandoned is housekeeping, so failures are left for the next time.
func removeAbandoned(parent, suffix string) {
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), folderPrefix) || !strings.HasSuffix(entry.Name(), suffix) {
			continue
		}
		if folder, err := lock(filepath.Join(parent, entry.Name())); err == nil {
			RemoveSocketFolder(folder.Name())
			_ = folder.Close()
		}
	}
}

// RemoveSocketFolder removes the folder of a [Socket] whose process is dead, if it holds only sockets.
// Any other folder goes only if it is empty.
func RemoveSocketFolder(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if entry.Type() == os.ModeSocket && strings.HasPrefix(filepath.Base(folder), folderPrefix) {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
	_ = syscall.Rmdir(folder)
}
