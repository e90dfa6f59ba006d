package zj

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
)

// shownLog is how much of a failed journald's output is quoted, from its end.
const shownLog = 16 << 10

// startDaemon starts this same program under the name journald, so that it outlives this process, and returns
// the first line that it prints.
func startDaemon(ctx context.Context, args []string) ([]byte, error) {
	self, err := os.Executable()
	if err == nil {
		err = keepDescriptors()
	}
	if err != nil {
		return nil, err
	}
	// A pipe would end journald once nobody reads it.
	stderr, err := scratch.File()
	if err != nil {
		return nil, err
	}
	defer stderr.Close()
	daemon := exec.Command(self, args...)
	daemon.Args[0] = filepath.Join(filepath.Dir(self), "journald")
	daemon.Stderr, daemon.SysProcAttr = stderr, &syscall.SysProcAttr{Setsid: true}
	if options := cli.StorageOptions(ctx); options != nil {
		text, _ := json.Marshal(options) // They were read from JSON.
		daemon.Env = append(os.Environ(), cli.StorageVariable+"="+string(text))
	}
	stdout, err := daemon.StdoutPipe()
	if err == nil {
		err = daemon.Start()
	}
	if err != nil {
		return nil, fault.Internal.Errorf("cannot start journald: %w", err)
	}
	defer context.AfterFunc(ctx, func() { _ = daemon.Process.Signal(syscall.SIGTERM) })()
	if line, err := bufio.NewReader(stdout).ReadBytes('\n'); err == nil {
		return line, nil
	}
	_ = daemon.Wait() // Its state says more than this error.
	return nil, failureOf(daemon.ProcessState, stderr)
}

// failureOf returns the error that a journald reported, or else its last words.
func failureOf(state *os.ProcessState, stderr *os.File) error {
	size, _ := stderr.Seek(0, io.SeekEnd)
	output, _ := io.ReadAll(io.NewSectionReader(stderr, max(size-shownLog, 0), shownLog))
	return cmp.Or(cli.ReportedIn(output), fault.Internal.Errorf("%s (journald ended with %v)", bytes.TrimSpace(output), state))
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
