package storage

import (
	"bytes"
	"cmp"
	"context"
	"errors"

	"github.com/zarrjournal/zarrjournal/fault"
)

// Record renames the file out of the stage, as a change to the plain view does.
func (p *folderPublisher) Record(ctx context.Context, journalKey string, data []byte, _ *Info) (*Info, error) {
	name, err := p.journal.pathOf(ctx, journalKey)
	if err != nil {
		return nil, err
	}
	staged := p.unusedName(p.stage, "")
	info, err := p.writeFile(staged, newFile{data: bytes.NewReader(data), perm: p.permissions().file(Readers)})
	if err == nil {
		err = p.inFolder(name, func() error {
			err := p.moveOnto(ctx, staged, journalKey, data)
			if absent(err) { // What is missing may be the stage, and not the key's folder.
				return cmp.Or(p.checkStage(), err)
			}
			return err
		})
	}
	if err != nil {
		if fenced := p.checkStage(); errors.Is(fenced, fault.Unavailable) {
			return nil, fenced
		}
		_ = p.fs.Remove(staged)
		return nil, err
	}
	return new(infoOf(journalKey, info)), p.syncer.syncEntry(p.journal.root, name)
}

func (p *folderPublisher) Erase(ctx context.Context, was Info) error {
	name, err := p.journal.pathOf(ctx, was.Key)
	if err == nil {
		err = p.takeAway(name, p.stage)
	}
	if err == nil {
		p.syncer.touch(p.journal.root, name)
	}
	return err
}
