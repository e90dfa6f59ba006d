package storage

import (
	"context"
	"io"
	"strings"
)

func (p *folderPublisher) Write(ctx context.Context, plainKey string, data io.WriterTo) error {
	target, err := p.plain.pathOf(ctx, plainKey)
	if err != nil {
		return err
	}
	staged, moved := p.unusedName(p.stage, ""), false
	err = p.change(target, func(stage string) (err error) {
		if stage != p.stage { // the key is on another file system, and the data is used up
			_, err = p.publishDuplicate(ctx, p.copyFile, p.unusedName(stage, ""), strings.TrimPrefix(staged, p.journal.root+"/"), target, nil)
		} else if _, err = p.writeFile(staged, newFile{data: data, perm: p.permissions().file(Readers), lazy: true}); err == nil {
			moved, err = p.moveOut(staged, target)
		}
		return err
	})
	if !moved {
		_ = p.fs.Remove(staged)
	}
	return err
}

func (p *folderPublisher) Retain(plainKey string) {
	p.syncer.touch(p.plain.root, p.plain.Name(plainKey))
}
