package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

const (
	// folderParallel is enough writers for a disk to merge their flushes.
	folderParallel = 32
	tempPrefix     = ".tmp-"
	// tempLifetime only decides when a temporary is cleared: its writer, if alive, fails safely.
	tempLifetime = time.Hour
)

// folderStore is a Store in two sibling folders.
type folderStore struct {
	fs             vfs.FS
	traits         vfs.Traits
	plain, journal *folderArea
	syncer         *syncer
	perms          atomic.Pointer[permissions]
	guard          rootGuard
	clones, links  ability
	stamps         stamper
}

// OpenFolder opens the store at a path. It creates nothing.
func OpenFolder(fsys vfs.FS, name string) (Store, error) {
	if name == "" || strings.ContainsRune(name, 0) {
		return nil, fault.Invalid.Errorf("%q is not a store: give a path such as data.zarr", name)
	}
	root, err := vfs.Resolve(fsys, name)
	if err != nil {
		kind := fault.Invalid
		if errors.Is(err, fs.ErrPermission) {
			kind = fault.Denied
		}
		return nil, kind.Errorf("cannot open the store %s: %w", name, err)
	}
	if root == "/" {
		return nil, fault.Invalid.Errorf("/ cannot be a store, since the journal goes beside it")
	}
	traits := fsys.Traits(root)
	s := &folderStore{
		fs: fsys, traits: traits,
		plain:   &folderArea{fs: fsys, root: root, hiddenPrefix: annexPrefix, local: traits.Local, cachesNames: traits.CachesNames, othersWrite: true},
		journal: &folderArea{fs: fsys, root: root + JournalSuffix, hiddenPrefix: tempPrefix, local: traits.Local, racyRenames: traits.RacyRenames, cachesNames: traits.CachesNames},
		syncer:  &syncer{fs: fsys, slowFlush: traits.SlowFlush},
	}
	_ = s.learnCaseRule() // Init tries again, before anything is written
	return s, nil
}

func (s *folderStore) Location() string { return s.plain.root }
func (s *folderStore) Plain() Area      { return WithoutJournals(s.plain) }
func (s *folderStore) Journal() Area    { return s.journal }
func (s *folderStore) Close() error     { return nil }

func (s *folderStore) Traits() Traits {
	return Traits{
		Medium: InFolder, LogFolder: s.journal.Name("log"), SharesFiles: true, Parallel: folderParallel,
		CachesNames: s.traits.CachesNames, IgnoresCase: s.plain.ignoresCase.Load(),
	}
}

func (s *folderStore) Sync(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return s.syncer.syncDirty()
}

func (s *folderStore) Init(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := s.makeRoots(); err != nil {
		return fault.KindOf(err).Errorf("cannot set up the journal %s: %w", s.journal.root, err)
	}
	s.clearTemporaries(s.journal.root, 1)
	s.chooseStamps()
	return s.learnCaseRule()
}

func (s *folderStore) makeRoots() error {
	// Another host may have made or removed either since this one last looked.
	if err := s.plain.refreshFolder(context.Background(), path.Dir(s.plain.root)); err != nil {
		return err
	}
	if err := s.makePlainRoot(); err != nil {
		return err
	}
	plain, err := s.fs.Stat(s.plain.root)
	if err != nil {
		return err
	}
	if err := s.fs.Mkdir(s.journal.root, permissionsOf(plain).folder); err == nil {
		// The owner of an earlier journal may be paused in its removal, and must not take this one instead.
		_ = s.clearBin(s.bin()) // What cannot be cleared is a journal that has been moved there already.
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	if err := s.matchJournalRoot(plain); err != nil {
		return err
	}
	// Whoever made the roots may have died before this sync. One who may not read the parent cannot do it.
	if err := s.fs.SyncDir(path.Dir(s.journal.root)); err != nil && !errors.Is(err, fs.ErrPermission) {
		return err
	}
	return nil
}

// makePlainRoot makes the plain view if it is absent: as open as its journal, if that has outlived it.
func (s *folderStore) makePlainRoot() error {
	info, err := s.fs.Stat(s.plain.root)
	if err == nil && !info.IsDir() {
		return fault.Invalid.Errorf("%s is a file, and a store is a folder", s.plain.root)
	}
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	err = s.placeFolder(s.plain.root, s.journal.root, tempName(path.Dir(s.plain.root)))
	if errors.Is(err, fs.ErrNotExist) {
		return vfs.MkdirAll(s.fs, s.plain.root, vfs.DefaultPerm)
	}
	if err != nil {
		return err
	}
	return s.syncer.syncNow(path.Dir(s.plain.root))
}

// clearTemporaries removes what crashed writers left. It is housekeeping, so failures are left for the next time.
func (s *folderStore) clearTemporaries(folder string, depth int) {
	entries, _ := s.fs.ReadDir(folder)
	for _, entry := range entries {
		name := folder + "/" + entry.Name()
		if strings.HasPrefix(entry.Name(), tempPrefix) {
			if isAbandoned(entry) {
				// Renamed first, or a paused Create could wake and commit a folder that was emptied.
				if away := tempName(folder); s.fs.Rename(name, away) == nil {
					_ = vfs.RemoveAll(s.fs, away)
				}
			}
		} else if entry.IsDir() && depth > 0 {
			s.clearTemporaries(name, depth-1)
		}
	}
}

// tempName returns an unused name that says when it was made, since a duplicate has the time of its source.
func tempName(folder string) string {
	return fmt.Sprintf("%s/%s%d-%s", folder, tempPrefix, time.Now().Unix(), rand.Text())
}

func isAbandoned(temp fs.DirEntry) bool {
	var made int64
	if _, err := fmt.Sscanf(temp.Name(), tempPrefix+"%d-", &made); err == nil && time.Since(time.Unix(made, 0)) <= tempLifetime {
		return false
	}
	info, err := temp.Info()
	return err == nil && time.Since(info.ModTime()) > tempLifetime
}
