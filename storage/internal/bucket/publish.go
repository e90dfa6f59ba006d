package bucket

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"errors"
	"io"
	"io/fs"
	"path"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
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
	passed  uint64    // the last check that found it
	checked time.Time // when the last one began
	found   time.Time // when the last one that found it began
}

func (s *store) stageKey(name string) (string, error) {
	key, err := storage.StageKey(name)
	return s.journal.prefix + key, err
}

func (s *store) Stage(ctx context.Context, name string) (storage.Publisher, error) {
	key, err := s.stageKey(name)
	if err == nil {
		_, err = s.put(ctx, key, uploadOf(nil), Condition{})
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
	// An owner that leaves fences itself, and nothing of it may stay.
	return parallel.Together(func() error { return s.remove(ctx, key, "") }, func() error { s.tidyProbe(); return nil })
}

// checkStage fails if the publisher was fenced before the call, or as [storage.UnfencedAt] allows. Callers that wait
// together share a request.
func (p *publisher) checkStage(ctx context.Context) error {
	before := p.begun.Load()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.passed > before || storage.IsTrusted(ctx, p.found) {
		return nil
	}
	time.Sleep(p.pause(stageSpacing) - time.Since(p.checked))
	p.checked = time.Now()
	check := p.begun.Add(1)
	_, err := p.stat(storage.Afresh(ctx), p.stage)
	if errors.Is(err, fs.ErrNotExist) {
		return storage.Fenced(p.Location())
	}
	if err == nil {
		p.passed, p.found = check, p.checked
	}
	return err
}

func (p *publisher) Publish(ctx context.Context, journalKey, plainKey string, now *storage.Info) error {
	if err := errors.Join(storage.CheckKey(journalKey), storage.CheckKey(plainKey)); err != nil {
		return err
	}
	if err := p.Init(ctx); err != nil { // A publisher must know which conditions hold.
		return err
	}
	if foreign, err := storage.InJournal(ctx, p.plain, plainKey); foreign || err != nil {
		return err
	}
	key := p.plain.prefix + plainKey
	source := p.journal.prefix + journalKey
	place := func(when Condition) error { return p.copy(ctx, Object{Key: source}, key, when) }
	if !p.can().guardsCopies {
		contents, err := p.download(ctx, source)
		if err != nil {
			return err
		}
		defer contents.close()
		place = func(when Condition) error {
			_, err := p.put(ctx, key, contents, when)
			return err
		}
	}
	err := p.checkStage(ctx)
	if err == nil && now == nil {
		err = place(Condition{Absent: true})
	} else if err == nil {
		// MinIO lets a put that names a version through if the key is absent, so a guess would not do.
		err = p.atVersion(ctx, key, *now, p.can().guardsCopies, func(old Object) error { return place(Condition{Version: old.Version}) })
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

func (*publisher) Reshare(context.Context, string, storage.Info, func() error) error {
	return errors.ErrUnsupported
}

func (p *publisher) PublishUnshared(ctx context.Context, journalKey, plainKey string, now *storage.Info) error {
	return p.Publish(ctx, journalKey, plainKey, now)
}

// download reads an object so that it can be put under another key, with its stamp.
func (s *service) download(ctx context.Context, key string) (contents *Upload, err error) {
	err = s.try(ctx, key, assumedSize, func(ctx context.Context) error {
		body, found, err := s.Driver.Get(ctx, key, "", Span{})
		if err != nil {
			return err
		}
		defer body.Close()
		contents = &Upload{digest: md5.New(), stamp: found.Carried}
		if _, err = io.CopyN(contents, body, found.Size); err != nil {
			contents.close()
		}
		return err
	})
	return contents, err
}

func (p *publisher) holdsCopy(ctx context.Context, journalKey, plainKey string) (bool, error) {
	source, err := p.journal.Stat(ctx, journalKey)
	if err != nil {
		return false, err
	}
	target, err := p.plain.Stat(ctx, plainKey)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil || source.Size != target.Size || source.Stamp == target.Stamp {
		return err == nil && source.Size == target.Size, err
	}
	want, sourceErr := digestOf(ctx, p.journal, journalKey)
	got, targetErr := digestOf(ctx, p.plain, plainKey)
	return bytes.Equal(want, got), errors.Join(sourceErr, targetErr)
}

func digestOf(ctx context.Context, area *area, key string) ([]byte, error) {
	file, err := area.Open(ctx, key)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	digest, size := sha256.New(), file.Info().Size
	_, err = io.CopyBuffer(digest, io.NewSectionReader(file, 0, size), make([]byte, min(size+1, memoryLimit)))
	return digest.Sum(nil), err
}

func (p *publisher) Unpublish(ctx context.Context, plainKey string, now *storage.Info) error {
	key, err := p.plain.keyOf(plainKey)
	if err == nil {
		err = p.Init(ctx)
	}
	if err == nil {
		err = p.checkStage(ctx)
	}
	if err != nil {
		return err
	}
	if foreign, err := storage.InJournal(ctx, p.plain, plainKey); foreign || err != nil {
		return err
	}
	if now != nil {
		err = p.atVersion(ctx, key, *now, p.can().guardsDeletes, func(old Object) error { return p.removeVersion(ctx, old) })
	}
	if now == nil || errors.Is(err, errCondition) { // as some services say of a key that is gone
		if _, err = p.stat(ctx, key); err == nil {
			return fault.Conflict.Errorf("another program changed %s", p.URL+key)
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

func (p *publisher) removeVersion(ctx context.Context, old Object) error {
	if p.can().guardsDeletes {
		return p.remove(ctx, old.Key, old.Version)
	}
	// Nothing will hold this request back, so the stage is checked as late as it can be.
	if err := p.checkStage(storage.Alone(ctx)); err != nil {
		return err
	}
	return p.remove(ctx, old.Key, "")
}
