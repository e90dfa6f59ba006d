package owner

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

// A claim that follows a drained log starts with a folder that has no segment. If its process dies before it has
// made one, the next owner would take that for a log that was lost. So a file says that the log is still unused.
const unusedName = "unused"

// noteUnusedLog comes before the claim's record, which is what leads a successor to the folder.
func (c *Claimed) noteUnusedLog() error {
	name := filepath.Join(c.log.path, unusedName)
	if c.log.inside {
		return nil
	}
	if c.inherits {
		_, err := c.log.fs.Stat(name)
		if c.unusedLog = err == nil; missing(err) {
			return nil
		}
		return err
	}
	file, err := c.log.fs.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	c.unusedLog = true
	return errors.Join(file.Close(), c.log.fs.SyncDir(c.log.path))
}

// UseLog says that the log has a segment, and must be there from now on. It comes before any acknowledgement.
func (c *Claimed) UseLog() error {
	if !c.unusedLog {
		return nil
	}
	if err := c.log.fs.Remove(filepath.Join(c.log.path, unusedName)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return c.log.fs.SyncDir(c.log.path)
}
