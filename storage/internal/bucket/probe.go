package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

// probeLifetime is how long a probe's objects stay at most, if nobody is to wait for their removal.
const probeLifetime = time.Second

// abilities are what a probe has shown of a service.
type abilities struct {
	// MinIO, Ceph and R2 honour conditions on a put, but not on a copy's destination or on a delete.
	guardsCopies, guardsDeletes bool
	// versionIsMD5 holds for S3's ETags, unless it encrypts with KMS.
	versionIsMD5 bool
}

// Init has no folders to make. It checks that the service honours the conditions that safety rests on.
func (s *store) Init(ctx context.Context) error {
	if s.probed.Load() != nil {
		return ctx.Err()
	}
	s.probing.Lock()
	defer s.probing.Unlock()
	if s.probed.Load() != nil {
		return ctx.Err()
	}
	name := s.journal.prefix + "probe-" + rand.Text()
	p := probe{s, name + "-source", name + "-target", name + "-victim"}
	opening, ctx := storage.SharesReads(ctx), storage.Afresh(ctx)
	found, err := p.run(ctx)
	if err == nil {
		s.probed.Store(&found)
	}
	if err != nil || !opening {
		p.remove(ctx)
		return err
	}
	remove := sync.OnceFunc(func() { p.remove(context.WithoutCancel(ctx)) })
	if s.removeProbe.Store(&remove); !s.NoPauses {
		time.AfterFunc(probeLifetime, remove)
	}
	return nil
}

// tidyProbe returns once the probe's objects are gone.
func (s *store) tidyProbe() {
	if remove := s.removeProbe.Load(); remove != nil {
		(*remove)()
	}
}

// can returns the service's abilities. Before Init it has none.
func (s *service) can() abilities {
	if found := s.probed.Load(); found != nil {
		return *found
	}
	return abilities{}
}

// probe makes each kind of change under a condition that is false, and sees which of them the service refuses.
// It has three objects, so that the conditions stay false in whatever order the changes get through.
type probe struct {
	*store
	source, target, victim string
}

func (p probe) run(ctx context.Context) (can abilities, err error) {
	keys := []string{p.source, p.target, p.victim}
	made := make([]Object, len(keys))
	err = parallel.Times(ctx, len(keys), len(keys), func(ctx context.Context, i int) (err error) {
		made[i], err = p.put(ctx, keys[i], uploadOf([]byte(keys[i])), Condition{})
		return err
	})
	if err != nil {
		return can, err
	}
	source := Object{Key: p.source, Size: made[0].Size, Version: made[0].Version}
	put := func(when Condition) error {
		_, err := p.put(ctx, p.target, uploadOf([]byte(p.target)), when)
		return err
	}
	copyTo := func(when Condition) error { return p.copy(ctx, source, p.target, when) }
	remove := func(when Condition) error { return p.store.remove(ctx, p.victim, when.Version) }

	absent, other := Condition{Absent: true}, Condition{Version: made[2].Version}
	var creates, replaces, copiesNew, copiesOver bool
	err = parallel.Together(
		refuses(put, absent, &creates), refuses(put, other, &replaces),
		refuses(copyTo, absent, &copiesNew), refuses(copyTo, other, &copiesOver),
		refuses(remove, Condition{Version: source.Version}, &can.guardsDeletes))
	can.guardsCopies, can.versionIsMD5 = copiesNew && copiesOver, source.Version == uploadOf([]byte(p.source)).Stamp()
	if err == nil && (!creates || !replaces && !can.guardsCopies) {
		err = fault.Unsupported.Errorf("the service behind %s ignores conditions on writes, so writers could undo each other: upgrade it, or use a folder", p.URL)
	}
	return can, err
}

// remove reports no failure, since a probe that stays behind does no harm.
func (p probe) remove(ctx context.Context) {
	keys := []string{p.source, p.target, p.victim}
	_ = parallel.Times(ctx, len(keys), len(keys), func(ctx context.Context, i int) error { return p.store.remove(ctx, keys[i], "") })
}

// refuses returns a step that makes a change, and notes whether its condition held it back.
func refuses(change func(Condition) error, when Condition, refused *bool) func() error {
	return func() error {
		err := change(when)
		if *refused = errors.Is(err, errCondition); *refused || errors.Is(err, fault.Unsupported) {
			return nil
		}
		return err
	}
}
