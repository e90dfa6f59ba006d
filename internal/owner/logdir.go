package owner

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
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

// segmentName matches the names that package journal gives its segments.
var segmentName = regexp.MustCompile(`^[0-9a-f]{16}\.log$`)

// logFolder is the log's folder, with the fence files in it. A fence file is empty until a successor writes to it.
type logFolder struct {
	fs   vfs.FS
	path string
	// inside marks the journal's own folder, which goes wherever the journal is copied or moved.
	inside bool
	// private marks a folder that was made for this log alone, and is removed once the log is drained.
	private bool
}

func chooseLogFolder(store storage.Store, options Options, last tenure) (log logFolder, err error) {
	inside := store.Traits().LogFolder
	log = logFolder{fs: cmp.Or(options.FS, vfs.OS), path: cmp.Or(options.LogDir, inside)}
	if log.path == "" {
		return privateLogFolder(log.fs, store, last)
	}
	if log.path != inside {
		log.path, err = vfs.Resolve(log.fs, log.path)
	}
	log.inside = log.path == inside
	return log, err
}

// privateLogFolder returns the last owner's folder in the user's state folder, if that owner left writes in it, or
// else a new one. So no log is ever taken for that of another journal at the same URL.
func privateLogFolder(fsys vfs.FS, store storage.Store, last tenure) (logFolder, error) {
	prefix, err := StatePath(store.Location())
	if err == nil {
		prefix, err = vfs.Resolve(fsys, prefix)
	}
	if err != nil {
		return logFolder{}, err
	}
	fresh := logFolder{fs: fsys, path: prefix + "-" + strings.ToLower(rand.Text()[:12]), private: true}
	if last.epoch == 0 || last.beat.Drained {
		return fresh, nil
	}
	entries, err := fsys.ReadDir(filepath.Dir(prefix))
	if err != nil && !missing(err) {
		return logFolder{}, err
	}
	for _, entry := range entries {
		old := logFolder{fs: fsys, path: filepath.Join(filepath.Dir(prefix), entry.Name()), private: true}
		if strings.HasPrefix(old.path, prefix) && old.checkAtHand(store, last, "") == nil {
			return old, nil
		}
	}
	return fresh, nil
}

// StatePath returns the start of the names that a store's files have in the user's state folder.
func StatePath(location string) (string, error) {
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

// remove removes a claim's fence file, and with it all of a private folder.
func (l logFolder) remove(fence string) error {
	if l.private {
		return vfs.RemoveAll(l.fs, l.path)
	}
	return vfs.RemoveAll(l.fs, fence)
}

// removeIfEmpty tidies up after a claim that failed.
func (l logFolder) removeIfEmpty() {
	if entries, _ := l.fs.ReadDir(l.path); l.private && len(entries) == 1 && entries[0].Name() == unusedName {
		_ = l.fs.Remove(filepath.Join(l.path, unusedName))
	}
	if l.private {
		_ = l.fs.Remove(l.path)
	}
}

// setAsideSegments renames what an earlier journal left in a folder that the user chose, before a new journal uses it.
func (l logFolder) setAsideSegments() error {
	if l.inside || l.private {
		return nil
	}
	entries, err := l.fs.ReadDir(l.path)
	for _, entry := range entries {
		if name := filepath.Join(l.path, entry.Name()); err == nil && segmentName.MatchString(entry.Name()) {
			err = l.fs.Rename(name, name+".of-an-earlier-journal")
		}
	}
	return err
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
	if !l.inside { // The folder is closed to others, since the journal's permissions do not cover it.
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
	return l.syncUpwards()
}

// syncUpwards syncs the folder and those above it, which an owner may have made just before it was killed.
func (l logFolder) syncUpwards() error {
	err := l.fs.SyncDir(l.path)
	for folder := l.path; err == nil && folder != filepath.Dir(folder); {
		folder = filepath.Dir(folder)
		if err = l.fs.SyncDir(folder); errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EINVAL) || errors.Is(err, errors.ErrUnsupported) {
			return nil // No owner has made anything in a folder like that.
		}
	}
	return err
}

// breakFence writes to a fence file before it removes it, since another NFS client may go on finding a removed name.
func (l logFolder) breakFence(claim string) error {
	name := l.fencePath(claim)
	file, err := l.fs.OpenFile(name, os.O_WRONLY, 0)
	if err == nil {
		if _, err = file.WriteAt([]byte("replaced\n"), 0); err == nil {
			err = file.SyncData()
		}
		err = errors.Join(err, file.Close())
	}
	// A full disk or another user's file refuses the write, but must not keep the log from being compacted.
	if err != nil && !missing(err) && fault.KindOf(err) != fault.NoSpace && fault.KindOf(err) != fault.Denied {
		return err
	}
	return vfs.RemoveAll(l.fs, name)
}

// fenceIntact looks at a fence file past any cache of a network file system.
func (l logFolder) fenceIntact(name string) (bool, error) {
	err := l.fs.Refresh(name)
	var info fs.FileInfo
	if err == nil {
		info, err = l.fs.Stat(name)
	}
	if missing(err) {
		return false, nil
	}
	return err == nil && info.Size() == 0, err
}

func missing(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESTALE) || errors.Is(err, syscall.ENOTDIR)
}
