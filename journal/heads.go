package journal

import (
	"bytes"
	"context"
	"io/fs"
	"path"
	"sync"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/proto/stored"
)

// readFrames returns the frames of a spool's files. Those whose heads are in the cover lie in a folder of their own,
// and a listing of it shows that they are whole, so the owner makes one request for a thousand of them.
func (j *Journal) readFrames(ctx context.Context, id SpoolID, spool *stored.Spool) ([]frame, error) {
	area := j.files.store.Journal()
	var keys []string
	var folder string
	for _, key := range spoolFiles(id, spool) {
		if i := len(keys); i < len(spool.Files) && spool.Heads[spool.Files[i]] != nil {
			folder = path.Dir(key)
		}
		keys = append(keys, key)
	}
	listed := sync.OnceValues(func() (map[string]int64, error) {
		sizes := map[string]int64{}
		for file, err := range area.List(ctx, folder) {
			if err != nil {
				return nil, err
			}
			sizes[file.Key] = file.Size
		}
		return sizes, nil
	})
	frames := make([]frame, len(spool.Files))
	return frames, parallel.Times(ctx, j.files.store.Traits().Parallel, len(frames), func(ctx context.Context, i int) (err error) {
		head := spool.Heads[spool.Files[i]]
		if head == nil {
			frames[i], err = j.readSpooled(ctx, id.file(i), keys[i])
			return err
		}
		sizes, err := listed()
		if err != nil {
			return err
		}
		if size, found := sizes[keys[i]]; found {
			frames[i], err = readFrame(bytes.NewReader(head), place{segment: id.file(i)}, size)
		} else {
			err = fs.ErrNotExist
		}
		if err != nil {
			return explainDamage(err, area.Name(keys[i]), 0)
		}
		return nil
	})
}
