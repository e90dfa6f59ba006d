package zj

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
)

// shownLog is how much of a failed journald's output is quoted, from its end.
const shownLog = 4 << 10

// daemon is a journald that outlives this process.
type daemon struct {
	command *exec.Cmd
	began   time.Time
	exited  chan struct{}
	// log is a file without a name. A pipe would end journald once nobody reads it.
	log *os.File
}

// startDaemon starts this same program under the name journald.
func startDaemon(args []string) (*daemon, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if err := keepDescriptors(); err != nil {
		return nil, err
	}
	d := &daemon{command: exec.Command(self, args...), began: time.Now(), exited: make(chan struct{})}
	d.command.Args[0] = filepath.Join(filepath.Dir(self), "journald")
	if d.log, err = scratch.File(); err != nil {
		return nil, err
	}
	d.command.Dir, d.command.Stderr, d.command.SysProcAttr = "/", d.log, &syscall.SysProcAttr{Setsid: true}
	if err := d.command.Start(); err != nil {
		d.forget()
		return nil, fault.Internal.Errorf("cannot start journald: %w", err)
	}
	go func() {
		_ = d.command.Wait() // ended reads the exit code
		close(d.exited)
	}()
	return d, nil
}

// keepDescriptors keeps what this process inherited from its children: a caller that waits for the
// end of a pipe would wait for journald.
func keepDescriptors() error {
	folder, err := os.Open("/dev/fd")
	if err != nil {
		return err
	}
	defer folder.Close()
	names, err := folder.Readdirnames(0)
	for _, name := range names {
		if descriptor, _ := strconv.Atoi(name); descriptor > syscall.Stderr {
			syscall.CloseOnExec(descriptor)
		}
	}
	return err
}

// ended reports whether journald has exited, and then why, with the kind that its exit code stands for.
func (d *daemon) ended() (bool, error) {
	select {
	case <-d.exited:
	default:
		return false, nil
	}
	size, _ := d.log.Seek(0, io.SeekEnd)
	output, _ := io.ReadAll(io.NewSectionReader(d.log, max(size-shownLog, 0), shownLog))
	if failure := cli.ReportedIn(output); failure != nil {
		return true, failure
	}
	state := d.command.ProcessState
	return true, cli.ExitKind(state.ExitCode()).Errorf("%s (journald ended with %v)", strings.TrimSpace(string(output)), state)
}

// forget lets journald run on by itself.
func (d *daemon) forget() {
	if d != nil {
		_ = d.log.Close()
	}
}
