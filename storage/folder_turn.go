package storage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/cespare/xxhash/v2"
)

const (
	// turnPatience is how long a turn may last before its holder is taken for dead.
	turnPatience = 10 * time.Second
	turnPoll     = 5 * time.Millisecond
)

// renameUnlessTaken renames a folder to a name that is absent or empty, and otherwise fails.
//
// GlusterFS renames a folder brick by brick, so a rename that loses a race can take the winner's folder
// out of view. Its exclusive create is sound, so there the racers take turns by creating a file. The
// rename still decides, so a turn that is taken from a holder who only paused gives no second winner.
func (s *folderStore) renameUnlessTaken(ctx context.Context, temp, folder string) error {
	if !s.traits.RacyFolderRenames {
		return s.fs.Rename(temp, folder)
	}
	for number, since := 0, time.Now(); ctx.Err() == nil; time.Sleep(turnPoll) {
		turn := fmt.Sprintf("%s/%sturn-%016x-%d", path.Dir(folder), tempPrefix, xxhash.Sum64String(path.Base(folder)), number)
		file, err := s.fs.OpenFile(turn, os.O_WRONLY|os.O_CREATE|os.O_EXCL, privateFile)
		if err == nil {
			if err = errors.Join(file.Close(), s.checkVacant(folder)); err == nil {
				err = s.fs.Rename(temp, folder)
			}
			_ = s.fs.Remove(turn) // one that stays only makes a later racer wait
			return err
		}
		if !errors.Is(err, fs.ErrExist) {
			return err
		}
		if time.Since(since) > turnPatience {
			number, since = number+1, time.Now()
		}
	}
	return ctx.Err()
}

func (s *folderStore) checkVacant(folder string) error {
	entries, err := s.fs.ReadDir(folder)
	if len(entries) > 0 {
		return &fs.PathError{Op: "rename", Path: folder, Err: fs.ErrExist}
	}
	if absent(err) {
		return nil
	}
	return err
}
