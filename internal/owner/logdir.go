package owner

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

const (
	fencePrefix = "fence-"
	// unknownLog names the log of an owner whose record is damaged.
	unknownLog = "unknown"
)

// logFolder is the log's folder, with the fence files in it. A fence file is empty until a successor marks it.
type logFolder struct {
	fs     vfs.FS
	path   string
	inside bool // it is the journal's own, and goes wherever that is copied or moved
}

func chooseLogFolder(store storage.Store, options Options) (logFolder, error) {
	log := logFolder{fs: options.FS, path: options.LogDir}
	if log.fs == nil {
		log.fs = vfs.OS
	}
	inside := store.Traits().LogFolder
	var err error
	switch {
	case log.path != "":
	case inside != "":
		log.path = inside
	default:
		if log.path, err = stateFolder(store.Location()); err != nil {
			return log, err
		}
	}
	if log.path != inside {
		log.path, err = vfs.Resolve(log.fs, log.path)
	}
	log.inside = log.path == inside
	return log, err
}

func stateFolder(location string) (string, error) {
	state := os.Getenv("XDG_STATE_HOME")
	if !filepath.IsAbs(state) {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fault.Because(fault.NoLogFolder, nil, fault.Invalid.Errorf("the log of %s needs a local folder: %w", location, err))
		}
		state = filepath.Join(home, ".local", "state")
	}
	hash := sha256.Sum256([]byte(location))
	return filepath.Join(state, "zarrjournal", hex.EncodeToString(hash[:12])), nil
}

// recorded is the folder as a Record gives it.
func (l logFolder) recorded() string {
	if l.inside {
		return ""
	}
	return l.path
}

func (l logFolder) fencePath(claim string) string { return filepath.Join(l.path, fencePrefix+claim) }

// claims returns the names of the claims that have a fence file here.
func (l logFolder) claims() ([]string, error) {
	entries, err := l.fs.ReadDir(l.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var names []string
	for _, entry := range entries {
		if name, ok := strings.CutPrefix(entry.Name(), fencePrefix); ok {
			names = append(names, name)
		}
	}
	return names, nil
}

func epochOf(claim string) (uint64, bool) {
	number, _, _ := strings.Cut(claim, "-")
	epoch, err := strconv.ParseUint(number, 10, 64)
	return epoch, err == nil
}

// checkAtHand refuses a takeover that would leave acknowledged writes behind in another log. Outside the
// journal, the predecessor's fence file is the proof that a folder of the same name is the same folder.
func (l logFolder) checkAtHand(store storage.Store, last tenure, abandon string) error {
	if last.epoch == 0 || last.beat.Drained {
		return nil
	}
	claims, err := l.claims()
	if err != nil {
		return err
	}
	reason, details := fault.LogUnknown, fault.Details{"log": unknownLog}
	at := func(host, folder string) {
		reason, details = fault.LogElsewhere, fault.Details{"host": host, "folder": folder, "log": host + ":" + folder}
	}
	switch record := last.record; {
	case record == nil:
		if l.inside || slices.ContainsFunc(claims, func(claim string) bool { epoch, _ := epochOf(claim); return epoch == last.epoch }) {
			return nil
		}
	case record.LogDir == "":
		if l.inside {
			return nil
		}
		at(record.Host, store.Traits().LogFolder)
	default:
		if record.LogDir == l.path && slices.Contains(claims, record.name()) {
			return nil
		}
		at(record.Host, record.LogDir)
	}
	if abandon == details["log"] {
		return nil
	}
	return fault.Because(reason, details, fault.Conflict.Errorf("acknowledged writes to %s may be waiting in the log %s, which is not at hand", store.Location(), details["log"]))
}

func (l logFolder) createFence(store storage.Store, claim string) error {
	folderMode, fileMode := storage.Modes(store)
	var err error
	if !l.inside { // private, since the journal's root does not guard it
		err = vfs.MkdirAll(l.fs, l.path, 0o700)
	} else if err = l.fs.Mkdir(l.path, folderMode); errors.Is(err, fs.ErrExist) {
		err = nil
	}
	if err != nil {
		return err
	}
	file, err := l.fs.OpenFile(l.fencePath(claim), os.O_WRONLY|os.O_CREATE|os.O_EXCL, fileMode)
	if err != nil {
		return err
	}
	if err := file.Close(); err != nil || l.inside {
		return err
	}
	return l.fs.SyncDir(l.path)
}

// breakFence marks a fence file before it removes it, since another NFS client may go on finding a removed name.
func (l logFolder) breakFence(claim string) error {
	name := l.fencePath(claim)
	file, err := l.fs.OpenFile(name, os.O_WRONLY, 0)
	if err == nil {
		if _, err = file.WriteAt([]byte("replaced\n"), 0); err == nil {
			err = file.SyncData()
		}
		err = errors.Join(err, file.Close())
	}
	// A full disk or another user's file refuses the mark, but must not keep the log from being compacted.
	if err != nil && !missing(err) && fault.KindOf(err) != fault.NoSpace && fault.KindOf(err) != fault.Denied {
		return err
	}
	return vfs.RemoveAll(l.fs, name)
}

// fenceIntact reopens a fence file, which makes an NFS client ask its server.
func (l logFolder) fenceIntact(name string) (bool, error) {
	file, err := l.fs.OpenFile(name, os.O_RDONLY, 0)
	var info fs.FileInfo
	if err == nil {
		info, err = file.Stat()
		_ = file.Close()
	}
	if missing(err) {
		return false, nil
	}
	return err == nil && info.Size() == 0, err
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) || errors.Is(err, syscall.ENOTDIR)
}
