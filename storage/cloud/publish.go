package cloud

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

// stageSpacing lets many changes share each check of the stage, as they would over a real network.
const stageSpacing = 15 * time.Millisecond

// publisher may change the plain view while its stage, one empty object, exists.
type publisher struct {
	*store
	stage string

	begun   atomic.Uint64 // checks of the stage
	mu      sync.Mutex
	passed  uint64 // the last check that found it
	checked time.Time
}

func (s *store) stageKey(name string) (string, error) {
	key, err := storage.StageKey(name)
	return s.journal.prefix + key, err
}

func (s *store) Stage(ctx context.Context, name string) (storage.Publisher, error) {
	key, err := s.stageKey(name)
	if err == nil {
		_, err = s.put(ctx, key, uploadOf(nil), false)
	}
	if err != nil {
		return nil, err
	}
	return &publisher{store: s, stage: key}, nil
}

func (s *store) Stages(ctx context.Context) (names []string, err error) {
	for info, err := range s.journal.List(ctx, storage.StageFolder) {
		if err != nil {
			return nil, err
		}
		names = append(names, path.Base(info.Key))
	}
	return names, nil
}

func (s *store) Fence(ctx context.Context, name string) error {
	key, err := s.stageKey(name)
	if err != nil {
		return err
	}
	return s.remove(ctx, key, "")
}

// checkStage fails if the publisher was fenced before the call. Callers that wait together share a request.
func (p *publisher) checkStage(ctx context.Context) error {
	before := p.begun.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.passed > before {
		return nil
	}
	time.Sleep(stageSpacing - time.Since(p.checked))
	p.checked = time.Now()
	check := p.begun.Add(1)
	_, err := p.stat(ctx, p.stage)
	if errors.Is(err, fs.ErrNotExist) {
		return storage.Fenced(p.Location())
	}
	if err == nil {
		p.passed = check
	}
	return err
}

// prepare returns the condition that a plain key still holds now, or else an error that is changed.
// If look is set, it does not leave it to the condition that the key is absent.
func (p *publisher) prepare(ctx context.Context, key string, now *storage.Info, look bool) (condition, error) {
	if err := p.checkStage(ctx); err != nil {
		return condition{}, err
	}
	if now != nil {
		found, err := p.versionOf(ctx, key, *now)
		return condition{version: found.version}, err
	}
	if look {
		if _, err := p.stat(ctx, key); err == nil {
			return condition{}, errCondition
		} else if !errors.Is(err, fs.ErrNotExist) {
			return condition{}, err
		}
	}
	return condition{absent: true}, nil
}

func (p *publisher) Publish(ctx context.Context, journalKey, plainKey string, now *storage.Info) error {
	if err := errors.Join(storage.CheckKey(journalKey), storage.CheckKey(plainKey)); err != nil {
		return err
	}
	key := p.plain.prefix + plainKey
	when, err := p.prepare(ctx, key, now, p.bucket.quirks().copiesBlindly)
	if err == nil {
		err = p.copy(ctx, object{key: p.journal.prefix + journalKey}, key, when)
	}
	if !changed(err) {
		return err
	}
	// The change may be this very one, from an attempt whose reply was lost.
	done, err := p.holdsCopy(ctx, journalKey, plainKey)
	if err == nil && !done {
		return p.conflict(key)
	}
	return err
}

func (p *publisher) holdsCopy(ctx context.Context, journalKey, plainKey string) (bool, error) {
	source, err := p.journal.Open(ctx, journalKey)
	if err != nil {
		return false, err
	}
	defer source.Close()
	target, err := p.plain.Open(ctx, plainKey)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	defer target.Close()
	if a, b := source.Info(), target.Info(); a.Size != b.Size || a.Stamp == b.Stamp {
		return a.Size == b.Size, nil
	}
	want, sourceErr := digestOf(source)
	got, targetErr := digestOf(target)
	return bytes.Equal(want, got), errors.Join(sourceErr, targetErr)
}

func digestOf(file storage.File) ([]byte, error) {
	digest, size := sha256.New(), file.Info().Size
	_, err := io.CopyBuffer(digest, io.NewSectionReader(file, 0, size), make([]byte, min(size+1, memoryLimit)))
	return digest.Sum(nil), err
}

func (p *publisher) Unpublish(ctx context.Context, plainKey string, now *storage.Info) error {
	key, err := p.plain.keyOf(plainKey)
	if err != nil {
		return err
	}
	when, err := p.prepare(ctx, key, now, true)
	if err == nil && !when.absent {
		err = p.remove(ctx, key, when.version)
	}
	if errors.Is(err, errCondition) { // as some services say of a key that is gone
		if _, err = p.stat(ctx, key); err == nil {
			return fault.Conflict.Errorf("another program changed %s", p.url+key)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}
