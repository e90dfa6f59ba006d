package bucket

import (
	"context"
	"crypto/rand"
	"errors"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
)

// abilities are what a probe has shown of a service.
type abilities struct {
	// MinIO, Ceph and R2 honour conditions on a put, but not on a copy's destination or on a delete.
	guardsCopies, guardsDeletes bool
	// versionIsMD5 holds for S3's ETags, unless it encrypts with KMS.
	versionIsMD5 bool
}

// Init has no folders to make. It checks that the service honours the conditions that safety rests on.
func (s *store) Init(ctx context.Context) error {
	s.probing.Lock()
	defer s.probing.Unlock()
	if s.probed.Load() != nil {
		return ctx.Err()
	}
	found, err := s.probe(ctx)
	if err == nil {
		s.probed.Store(&found)
	}
	return err
}

// can returns the service's abilities. Before Init it has none.
func (s *service) can() abilities {
	if found := s.probed.Load(); found != nil {
		return *found
	}
	return abilities{}
}

// probe makes each kind of change under a condition that is false, and sees which of them the service refuses.
func (s *store) probe(ctx context.Context) (can abilities, err error) {
	source := Object{Key: s.journal.prefix + "probe-" + rand.Text()}
	target, contents := source.Key+"-target", uploadOf([]byte("source"))
	defer func() {
		// A probe that stays behind does no harm.
		_ = parallel.Together(func() error { return s.remove(ctx, source.Key, "") }, func() error { return s.remove(ctx, target, "") })
	}()
	put := func(when Condition) error {
		_, err := s.put(ctx, target, uploadOf([]byte("target")), when)
		return err
	}
	err = parallel.Together(func() error { return put(Condition{}) }, func() error {
		stored, err := s.put(ctx, source.Key, contents, Condition{})
		source.Size, source.Version = stored.Size, stored.Version
		return err
	})
	if err != nil {
		return can, err
	}
	absent, other := Condition{Absent: true}, Condition{Version: source.Version}
	copyTo := func(when Condition) error { return s.copy(ctx, source, target, when) }
	remove := func(when Condition) error { return s.remove(ctx, target, when.Version) }

	var creates, replaces, copiesNew, copiesOver bool
	if err = parallel.Together(refuses(put, absent, &creates), refuses(put, other, &replaces)); err == nil && creates {
		err = parallel.Together(refuses(copyTo, absent, &copiesNew), refuses(copyTo, other, &copiesOver))
	}
	if err != nil {
		return can, err
	}
	can = abilities{guardsCopies: copiesNew && copiesOver, versionIsMD5: source.Version == contents.Stamp()}
	if !creates || !replaces && !can.guardsCopies {
		return can, fault.Unsupported.Errorf("the service behind %s ignores conditions on writes, so writers could undo each other: upgrade it, or use a folder", s.URL)
	}
	if !can.guardsCopies { // the target may have the source's ETag now
		if err := put(Condition{}); err != nil {
			return can, err
		}
	}
	err = refuses(remove, other, &can.guardsDeletes)()
	return can, err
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
