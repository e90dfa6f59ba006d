package owner

import (
	"context"
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
	"github.com/zarrjournal/zarrjournal/storage"
)

type liveness int

const (
	unknown liveness = iota
	alive
	gone
)

// clientPreface opens an HTTP/2 connection: the magic line and an empty SETTINGS frame.
const clientPreface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + "\x00\x00\x00\x04\x00\x00\x00\x00\x00"

// probe asks this host about an owner. A paused process still accepts connections, so only an answer,
// within patience, shows it alive.
func probe(ctx context.Context, store storage.Store, record *Record, patience time.Duration) liveness {
	if ownsAnother(store, record) {
		return gone
	}
	if !record.Local() {
		return unknown
	}
	conn, err := dial(ctx, record.Socket)
	if err != nil {
		return judgeRefusal(record, err, refusesWhenBusy)
	}
	defer conn.Close()
	if patience > 0 && answers(conn, patience) {
		return alive
	}
	return unknown
}

// judgeRefusal says what follows from a failure to connect to the socket of an owner on this host.
func judgeRefusal(record *Record, err error, refusesWhenBusy bool) liveness {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED) && !refusesWhenBusy:
		return gone
	case !record.SharesPIDs(): // The socket may be in another job's private temporary folder.
		return unknown
	case !running(record.PID):
		return gone
	case record.Socket != "" && errors.Is(err, fs.ErrNotExist) && record.PID == os.Getpid():
		return gone
	}
	return unknown
}

func dial(ctx context.Context, socket string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "unix", socket)
}

func answers(conn net.Conn, patience time.Duration) bool {
	_ = conn.SetDeadline(time.Now().Add(patience))
	_, _ = conn.Write([]byte(clientPreface))
	n, _ := conn.Read(make([]byte, 1))
	return n > 0
}

func running(pid int) bool { return pid > 0 && !errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) }

// ownsAnother reports whether the record came here in a copy or a move of the store that its owner opened.
// Another path alone does not show that, since one folder can be mounted in several places.
func ownsAnother(store storage.Store, record *Record) bool {
	if record.Store == "" || record.Store == store.Location() {
		return false
	}
	here, err := os.Stat(store.Journal().Name(""))
	if err != nil {
		return true
	}
	there, err := os.Stat(record.Store + storage.JournalSuffix)
	if err != nil {
		return record.sharesPaths()
	}
	return !os.SameFile(here, there)
}

// removeDeadSocket tidies up after an owner that was killed on this host.
func removeDeadSocket(ctx context.Context, record *Record) {
	info, err := os.Lstat(record.Socket)
	if !record.Local() || err != nil || info.Mode().Type() != fs.ModeSocket {
		return
	}
	conn, err := dial(ctx, record.Socket)
	if err == nil {
		_ = conn.Close()
	} else if errors.Is(err, syscall.ECONNREFUSED) && judgeRefusal(record, err, refusesWhenBusy) == gone && os.Remove(record.Socket) == nil {
		scratch.RemoveSocketFolder(filepath.Dir(record.Socket))
	}
}
