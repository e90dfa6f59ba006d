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

func turnName(name string, number int) string {
	return fmt.Sprintf("%s/%sturn-%016x-%d", path.Dir(name), tempPrefix, xxhash.Sum64String(path.Base(name)), number)
}

// betweenTurns finds a name that may seem absent only because it is being replaced, as GlusterFS lets it.
func betweenTurns[T any](a *folderArea, name string, find func() (T, error)) (T, error) {
	const patience = 500 * time.Millisecond
	for start := time.Now(); a.racyRenames && time.Since(start) < patience; time.Sleep(turnPoll) {
		if _, err := a.fs.Stat(turnName(name, 0)); err != nil {
			break
		}
		if found, err := find(); !errors.Is(err, fs.ErrNotExist) {
			return found, err
		}
	}
	return find()
}

// inTurn runs rename, which gives something a name that other hosts may want too.
//
// GlusterFS renames brick by brick. Of two folders that race for a name, the loser can take the winner out
// of view, and two files can deadlock both clients. Its exclusive create is sound, so there the racers take
// turns by creating a file. The rename still decides, so a holder that only paused gives no second winner.
func (s *folderStore) inTurn(ctx context.Context, name string, rename func() error) error {
	if !s.traits.RacyRenames {
		return rename()
	}
	for number, since := 0, time.Now(); ctx.Err() == nil; time.Sleep(turnPoll) {
		file, err := s.fs.OpenFile(turnName(name, number), os.O_WRONLY|os.O_CREATE|os.O_EXCL, privateFile)
		if err == nil {
			if err = file.Close(); err == nil {
				err = rename()
			}
			for ; number >= 0; number-- { // those of dead holders too; one that stays only makes a later racer wait
				_ = s.fs.Remove(turnName(name, number))
			}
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

// renameUnlessTaken renames a folder to a name that is absent or empty, and otherwise fails.
func (s *folderStore) renameUnlessTaken(ctx context.Context, temp, folder string) error {
	return s.inTurn(ctx, folder, func() error {
		if s.traits.RacyRenames { // a rename that must fail is better not begun
			if err := s.checkVacant(folder); err != nil {
				return err
			}
		}
		return s.fs.Rename(temp, folder)
	})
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
