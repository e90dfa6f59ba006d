package storage

import (
	"errors"
	"io/fs"
	"slices"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

const (
	ownerBits fs.FileMode = 0o700
	groupBits fs.FileMode = 0o070
	otherBits fs.FileMode = 0o007
	readBits  fs.FileMode = 0o444
	writeBits fs.FileMode = 0o222
	enterBits fs.FileMode = 0o111

	privateFile fs.FileMode = 0o600
)

// permissions are those of what is made in the journal. The setgid bit hands the group down.
type permissions struct {
	folder fs.FileMode
	group  int
}

func permissionsOf(root fs.FileInfo) *permissions {
	return &permissions{folder: root.Mode().Perm() | ownerBits | fs.ModeSetgid, group: vfs.Group(root)}
}

func (p *permissions) file(access Access) fs.FileMode {
	if access == Writers {
		writers := p.folder & writeBits
		return writers | writers<<1
	}
	return p.folder & (readBits | writeBits)
}

// Modes returns the permissions for folders and files that callers make in the journal's folder
// themselves, which are for writers only. For an object store, whose log is on a local disk, they are private.
func Modes(store Store) (folder, file fs.FileMode) {
	if store.Traits().LogFolder == "" {
		return ownerBits, privateFile
	}
	area, ok := store.Journal().(*folderArea)
	if !ok {
		area = &folderArea{fs: vfs.OS, root: store.Journal().Name("")}
	}
	perms, _ := readPermissions(area.fs, store.Location())
	return perms.folder, perms.file(Writers)
}

// readPermissions reports false, and private permissions, if it cannot see the journal.
func readPermissions(fsys vfs.FS, plainRoot string) (*permissions, bool) {
	journal, err := fsys.Stat(plainRoot + JournalSuffix)
	if err != nil {
		return &permissions{folder: ownerBits, group: -1}, false
	}
	perms := permissionsOf(journal)
	if plain, err := fsys.Stat(plainRoot); err == nil {
		perms.folder = noMoreOpen(permissionsOf(plain).folder, perms.group, plain)
	}
	return perms, true
}

func (s *folderStore) permissions() *permissions {
	if perms := s.perms.Load(); perms != nil {
		return perms
	}
	perms, known := readPermissions(s.fs, s.plain.root)
	if known {
		s.perms.Store(perms)
	}
	return perms
}

// noMoreOpen returns perm, meant for a file of the given group, without what model denies the same people.
func noMoreOpen(perm fs.FileMode, group int, model fs.FileInfo) fs.FileMode {
	allowed := model.Mode().Perm()
	if vfs.Group(model) != group { // anyone may be in, or out of, the model's group
		everyone := allowed >> 3 & allowed & otherBits
		allowed = everyone<<3 | everyone
	}
	return perm &^ ((groupBits | otherBits) &^ allowed)
}

// matchJournalRoot gives the journal's root the plain root's group and mode. Once the journal holds
// anything, the mode only ever gets tighter, since guardFile may have had a reason to tighten it.
func (s *folderStore) matchJournalRoot(plain fs.FileInfo) error {
	s.guard.mu.Lock()
	defer s.guard.mu.Unlock()
	s.guard.root, s.guard.cleared = nil, ""
	defer s.perms.Store(nil)

	journal, err := lookUp(s.journal, s.journal.root, s.fs.Stat)
	if err != nil {
		return err
	}
	if !journal.IsDir() {
		return fault.Invalid.Errorf("a file is in its place: move that away")
	}
	entries, err := s.fs.ReadDir(s.journal.root)
	if err != nil {
		return err
	}
	group, perm := vfs.Group(journal), journal.Mode().Perm()
	if group != vfs.Group(plain) && s.fs.SetGroup(s.journal.root, vfs.Group(plain)) == nil {
		group = vfs.Group(plain)
	}
	if len(entries) == 0 {
		perm = plain.Mode().Perm() | ownerBits
	}
	perm = noMoreOpen(perm, group, plain)
	if err := s.matchJournalACL(perm); err != nil {
		return err
	}
	return s.setRootMode(journal, perm)
}

func (s *folderStore) matchJournalACL(perm fs.FileMode) error {
	want, plainErr := s.fs.ACL(s.plain.root)
	have, journalErr := s.fs.ACL(s.journal.root)
	if err := errors.Join(plainErr, journalErr); err != nil || slices.Equal(want.WithMode(perm), have.WithMode(perm)) {
		return err
	}
	if err := s.fs.SetACL(s.journal.root, want.WithMode(perm), true); err != nil {
		return fault.KindOf(err).Errorf("its access list is not the store's; have its owner open the store, which copies that: %w", err)
	}
	return nil
}

// admitWriters opens a private file to those who may write the store.
func (s *folderStore) admitWriters(name string) error {
	if s.traits.InheritsNFS4ACL {
		if err := s.fs.AdmitNFS4Writers(name, s.journal.root); !chmodRefused(err) {
			return err
		}
	}
	perm := s.permissions().file(Writers)
	acl, err := s.fs.ACL(s.journal.root)
	switch {
	case err != nil || perm == privateFile:
		return err
	case acl != nil:
		return s.fs.SetACL(name, acl.WritersOnly().WithMode(perm), false)
	}
	if err := s.fs.Chmod(name, perm); !chmodRefused(err) {
		return err
	}
	return nil
}

func chmodRefused(err error) bool {
	return errors.Is(err, fs.ErrPermission) || errors.Is(err, errors.ErrUnsupported)
}

// restrict makes a file of the journal, whose mode would be perm, no more open than the plain file
// that it is to replace. It takes that file's group where readers would otherwise lose their access.
func (s *folderStore) restrict(name string, perm fs.FileMode, old fs.FileInfo) error {
	info, err := s.fs.Stat(name)
	if err != nil {
		return err
	}
	tight, regrouped := noMoreOpen(perm, vfs.Group(info), old), noMoreOpen(perm, vfs.Group(old), old)
	if tight&readBits != regrouped&readBits && s.fs.SetGroup(name, vfs.Group(old)) == nil {
		tight = regrouped
	}
	if tight == info.Mode().Perm() {
		return nil
	}
	return s.fs.Chmod(name, tight)
}

func (s *folderStore) setRootMode(root fs.FileInfo, perm fs.FileMode) error {
	if root.Mode()&(fs.ModePerm|fs.ModeSetgid) == perm|fs.ModeSetgid {
		return nil
	}
	if s.traits.InheritsNFS4ACL && root.Mode().Perm()&^perm == 0 { // only privacy is worth the access list
		return nil
	}
	err := s.fs.Chmod(s.journal.root, perm|fs.ModeSetgid)
	if !chmodRefused(err) {
		return err
	}
	if root.Mode().Perm()&^perm == 0 {
		return nil
	}
	return fault.Denied.Errorf("the journal is more open than the store's data; have its owner run chmod %o %s: %w", perm, s.journal.root, err)
}

// placeFolder makes a folder like another. It does so under the name temp, beside it, so that a kill
// never leaves the folder with the wrong group or mode.
func (s *folderStore) placeFolder(name, like, temp string) error {
	err := s.mkdirLike(temp, like)
	if err == nil {
		err = s.fs.Rename(temp, name)
	}
	if err == nil {
		return nil
	}
	_ = s.fs.Remove(temp)
	if info, statErr := s.fs.Stat(name); statErr == nil && info.IsDir() { // another made it, or only the reply was lost
		return nil
	}
	return err
}

// mkdirLike makes a folder with another's permissions and group, under a name that only a resent
// request can find taken.
func (s *folderStore) mkdirLike(name, like string) error {
	model, err := s.fs.Stat(like)
	if err != nil {
		return err
	}
	perm := model.Mode()&(fs.ModePerm|fs.ModeSetgid) | ownerBits
	if err := s.fs.Mkdir(name, perm); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	acl, err := s.fs.ACL(like)
	if acl != nil {
		err = s.fs.SetACL(name, acl, false)
	}
	if err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	made, err := s.fs.Stat(name)
	if err != nil || vfs.Group(made) == vfs.Group(model) || s.fs.SetGroup(name, vfs.Group(model)) == nil {
		return err
	}
	return s.fs.Chmod(name, noMoreOpen(perm, vfs.Group(made), model))
}
