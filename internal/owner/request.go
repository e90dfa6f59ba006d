package owner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/zarrjournal/zarrjournal/storage"
)

// A process that cannot reach the owner leaves a request in the journal, which takes permission to write the
// store. The owner then hands over, or opens a port and answers with its address.
const (
	requestInterval     = 200 * time.Millisecond
	slowRequestInterval = time.Second
)

// requestFolder is apart from the epochs, so that a request which lands late cannot pass for one of a new journal.
const requestFolder = ownerFolder + "/requests"

func requestKey(record *Record) string { return requestFolder + "/" + record.name() }
func answerKey(epoch uint64) string    { return fmt.Sprintf("%s/%d/answer", ownerFolder, epoch) }

// Ask tells an owner that a process which cannot use its socket wants the store.
func Ask(ctx context.Context, store storage.Store, record *Record) error {
	// All tasks of a job array may ask at once, and a bucket takes few writes to one key.
	if asked, err := exists(ctx, store, requestKey(record)); asked || err != nil {
		return err
	}
	return store.Replace(ctx, requestKey(record), nil, storage.Readers)
}

// AwaitRequest returns once somebody has called [Ask], or with the context's error.
func (c *Claimed) AwaitRequest(ctx context.Context) error {
	interval := requestInterval
	if c.store.Traits().SlowRequests {
		interval = slowRequestInterval
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-ticker.C:
		}
		// A look that fails is repeated at the next tick.
		if asked, _ := exists(ctx, c.store, requestKey(&c.record)); asked {
			return nil
		}
	}
}

// Answer tells those who asked where the owner now listens.
func (c *Claimed) Answer(ctx context.Context, port Port) error {
	data, err := json.Marshal(port)
	if err == nil {
		err = c.Confirm(ctx)
	}
	if err != nil {
		return err
	}
	return c.store.Replace(ctx, answerKey(c.record.Epoch), append(data, '\n'), storage.Writers)
}

// removeOldRequests deletes what was asked of earlier owners.
func (c *Claimed) removeOldRequests(ctx context.Context) error {
	names, err := c.store.Journal().Children(ctx, requestFolder)
	for _, name := range names {
		if epoch, _ := epochOf(name); err == nil && epoch < c.record.Epoch {
			err = c.store.Delete(ctx, requestFolder+"/"+name)
		}
	}
	return err
}

// HasSocketHere reports whether this process can see the owner's Unix socket.
func (r *Record) HasSocketHere() bool {
	_, err := os.Stat(r.Socket)
	return err == nil && r.Local()
}

// addAnswer fills in the port that the owner has opened on request, if this process needs it.
func (r *Record) addAnswer(ctx context.Context, store storage.Store) (err error) {
	if r.OpensOnRequest && !r.HasSocketHere() {
		r.Port, err = readJSON[Port](ctx, store, answerKey(r.Epoch))
	}
	return err
}

func exists(ctx context.Context, store storage.Store, key string) (bool, error) {
	_, err := store.Journal().Stat(ctx, key)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}
