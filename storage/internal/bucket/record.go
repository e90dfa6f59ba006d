package bucket

import (
	"cmp"
	"context"
	"errors"
	"io/fs"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

func (p *publisher) Record(ctx context.Context, journalKey string, data []byte, was *storage.Info) (*storage.Info, error) {
	key, err := p.journal.keyOf(journalKey)
	if err != nil {
		return nil, err
	}
	when := Condition{Absent: true}
	if was != nil {
		when = Condition{Version: versionOf(*was)}
	}
	for {
		stored, err := p.put(ctx, key, uploadOf(data), when)
		if err == nil {
			return new(p.journal.infoOf(stored)), nil
		}
		// Some services say "not found" if a version is named and the key is absent.
		if !errors.Is(err, errCondition) && !errors.Is(err, fault.NotFound) {
			return nil, err
		}
		// The key holds a successor's record, a predecessor's late one, or this very one after a lost reply.
		// What is seen before the stage is found cannot be a successor's.
		found, statErr := p.stat(storage.Afresh(ctx), key)
		now := Condition{Absent: statErr != nil, Version: found.Version}
		if statErr != nil && !errors.Is(statErr, fs.ErrNotExist) {
			return nil, statErr
		}
		if fenced := p.checkStage(storage.Alone(ctx)); fenced != nil || now == when {
			return nil, cmp.Or(fenced, err)
		}
		when = now
	}
}

func (p *publisher) Erase(ctx context.Context, was storage.Info) error {
	key, err := p.journal.keyOf(was.Key)
	if err = cmp.Or(err, p.Init(ctx)); err != nil { // A publisher must know which conditions hold.
		return err
	}
	err = p.removeVersion(ctx, Object{Key: key, Version: versionOf(was)})
	if !errors.Is(err, errCondition) {
		return err
	}
	if _, err = p.stat(storage.Afresh(ctx), key); errors.Is(err, fs.ErrNotExist) { // Some services refuse if the key is gone.
		return nil
	}
	return cmp.Or(err, p.checkStage(storage.Alone(ctx)), p.conflict(key))
}

func versionOf(info storage.Info) string { return cmp.Or(info.Alias, info.Stamp) }
