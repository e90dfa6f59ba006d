package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

func (p *folderPublisher) Write(ctx context.Context, plainKey string, data io.WriterTo) error {
	target, err := p.plain.pathOf(ctx, plainKey)
	if err != nil {
		return err
	}
	staged, moved := p.spreadName(), false
	err = p.change(target, func(stage string) (err error) {
		if stage != p.stage { // the key is on another file system, and the data is used up
			_, err = p.publishDuplicate(ctx, p.copyFile, p.unusedName(stage, ""), strings.TrimPrefix(staged, p.journal.root+"/"), target, nil)
		} else if err = p.writeStaged(staged, data); err == nil {
			moved, err = p.moveOut(staged, target)
		}
		return err
	})
	if !moved {
		_ = p.fs.Remove(staged)
	}
	return err
}

// spreadName returns an unused name in the stage. Files that are made in one folder wait for each other, so
// once there have been many, they go to several.
func (p *folderPublisher) spreadName() string {
	const many, folders = 32, 16
	if count := p.count.Add(1); count > many {
		return fmt.Sprintf("%s/spread-%d/%d", p.stage, count%folders, count)
	}
	return p.unusedName(p.stage, "")
}

// writeStaged makes a file's folder if that is missing, but never the stage, which may have been fenced.
func (p *folderPublisher) writeStaged(name string, data io.WriterTo) error {
	wanted := newFile{data: data, perm: p.permissions().file(Readers), lazy: true}
	_, err := p.writeFile(name, wanted)
	if _, consumed := errors.AsType[sourceError](err); absent(err) && !consumed && path.Dir(name) != p.stage {
		if err = p.fs.Mkdir(path.Dir(name), p.permissions().folder); err == nil || errors.Is(err, fs.ErrExist) {
			_, err = p.writeFile(name, wanted)
		}
	}
	return err
}

func (p *folderPublisher) Retain(plainKey string) {
	p.syncer.touch(p.plain.root, p.plain.Name(plainKey))
}
