package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"

	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

func (p *folderPublisher) Reshare(ctx context.Context, journalKey string, plain Info, check func() error) error {
	name, err := p.journal.pathOf(ctx, journalKey)
	if err != nil {
		return err
	}
	old, err := p.fs.Stat(name)
	if err != nil || vfs.Links(old) > 1 {
		return err
	}
	if err := check(); err != nil {
		return err
	}
	tempKey := journalKey + "-" + rand.Text() // a collection deletes one that a crash leaves
	if linked, err := p.Link(ctx, plain, tempKey); !linked {
		return cmp.Or(err, errors.ErrUnsupported)
	}
	temp, staged := p.journal.Name(tempKey), p.unusedName(p.stage, "")
	link, err := p.fs.Stat(temp)
	if err == nil && vfs.Links(link) == 1 {
		err = errors.ErrUnsupported // it is a reflink, and so was the file that it would replace
	}
	// The way through the stage keeps a replaced owner from sharing what its successor has tagged.
	if err == nil {
		err = p.fs.Rename(temp, staged)
	}
	if err == nil {
		err = p.fs.Rename(staged, name)
	}
	if err != nil {
		_, _ = p.fs.Remove(temp), p.fs.Remove(staged)
		return cmp.Or(p.checkStage(), err)
	}
	p.syncer.touch(p.journal.root, name)
	return nil
}
