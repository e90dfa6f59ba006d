package plainview

import (
	"context"
	"errors"
	"io/fs"
	"path"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/stored"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// fewLocalLooks is how many keys one goroutine looks at, since a local stat is quicker than handing it over.
const fewLocalLooks = 256

// folder is the [medium] of a file system.
type folder struct {
	*Keeper
	fs vfs.FS
}

func (folder) canBeRemoved() bool { return true }

func (f folder) isRemoved() bool {
	if f.store.Traits().CachesNames { // another host may have made or removed it
		_ = f.fs.Refresh(path.Dir(f.store.Location()))
	}
	_, err := f.fs.Stat(f.store.Location())
	return errors.Is(err, fs.ErrNotExist)
}

func (f folder) isFile() bool {
	info, err := f.fs.Stat(f.store.Location())
	return err == nil && !info.IsDir()
}

func (f folder) lookAt(context.Context, []string) (look, error) { return f.findPlain, nil }

func (f folder) publishers() int { return f.store.Traits().Parallel }

func (f folder) lookers(keys int) int {
	if keys <= fewLocalLooks {
		return 1
	}
	return f.store.Traits().Parallel
}

func (folder) hidesStamp(context.Context, *stored.Object, storage.Info) (bool, error) {
	return false, nil
}

func (folder) begin(context.Context, *publication, bool) error { return nil }

// makeDurable publishes the key again, which is cheap.
func (f folder) makeDurable(ctx context.Context, p *publication, ch change, now *storage.Info) error {
	if object := ch.New.GetObject(); object != nil {
		// Without a copy in the journal, the entry was made from the plain file.
		if kept, err := storage.Find(ctx, f.store.Journal(), manifest.ObjectKey(object)); err != nil || kept == nil || kept.Size != object.Size {
			return err
		}
	}
	return f.place(ctx, ch.Key, ch.New, now, p.tagged)
}

// revertLate has nothing to revert, since a fenced publisher cannot change a folder.
func (folder) revertLate(_ context.Context, edits []*edit) ([]*edit, error) { return edits, nil }

// lendable returns none, since a hard link saves the space without the risk.
func (folder) lendable(context.Context) (map[string]bool, error) { return nil, nil }

// addExposed adds nothing, since a successor takes away the folder that a publisher renames from.
func (folder) addExposed(context.Context, *manifest.Snapshot, map[string]bool) error { return nil }
