package storage

import (
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// FoldCase returns the same text for all names that are one in a folder that ignores case. Such a folder
// also ignores whether an accent is part of its letter or follows it.
func FoldCase(name string) string { return norm.NFD.String(cases.Fold().String(norm.NFD.String(name))) }

// learnCaseRule looks a name up in capitals, which needs no permission to write. It tries the store's
// own folder first, since that may be on another file system than the journal.
func (s *folderStore) learnCaseRule() error {
	for _, name := range []string{s.plain.Name(zarr.V3Document), s.plain.Name(zarr.V2Group), s.plain.Name(zarr.V2Array), s.journal.root} {
		info, err := s.fs.Stat(name)
		if absent(err) || errors.Is(err, fs.ErrPermission) {
			continue
		}
		if err != nil {
			return err
		}
		capitals, err := s.fs.Stat(path.Join(path.Dir(name), strings.ToUpper(path.Base(name))))
		if err != nil && !absent(err) {
			return err
		}
		// Some FUSE systems give each spelling its own inode number.
		s.plain.ignoresCase.Store(err == nil && (vfs.SameFile(info, capitals) || info.ModTime().Equal(capitals.ModTime())))
		break
	}
	return nil
}

// spellings are the names in a folder, as it had them at a time.
type spellings struct {
	modified time.Time
	names    map[string]bool
}

// checkSpelling fails as for an absent key if a folder that ignores case found the key under another
// spelling. Or else the array T would be taken for a new array t that another tool has made.
func (a *folderArea) checkSpelling(key string) error {
	if !a.ignoresCase.Load() {
		return nil
	}
	folder := a.root
	for name := range strings.SplitSeq(key, "/") {
		// Names that are only coordinates are left out, since their folders are large.
		if name == "c" || strings.Trim(strings.TrimPrefix(name, "c."), "0123456789.") != "" {
			if found, err := a.holdsName(folder, name); err != nil {
				return err
			} else if !found {
				return noSuchKey(a.Name(key))
			}
		}
		folder += "/" + name
	}
	return nil
}

func (a *folderArea) holdsName(folder, name string) (bool, error) {
	info, err := a.fs.Stat(folder)
	if err != nil {
		return false, err
	}
	if known, ok := a.spellings.Load(folder); ok && known.(spellings).modified.Equal(info.ModTime()) && known.(spellings).names[name] {
		return true, nil
	}
	entries, err := a.fs.ReadDir(folder)
	now := spellings{info.ModTime(), map[string]bool{}}
	for _, entry := range entries {
		now.names[entry.Name()] = true
	}
	a.spellings.Store(folder, now)
	return now.names[name], err
}
