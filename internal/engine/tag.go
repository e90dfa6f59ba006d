package engine

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// Tag names a version, or deletes a tag. No version means one with every acknowledged write and every other
// tool's edit, and "latest" leaves the waiting writes out. The version first gets its own copy of all that
// it shares with the plain view; progress, which may be nil, counts those bytes.
func (e *Engine) Tag(ctx context.Context, request *api.TagRequest, progress Progress) (number uint64, err error) {
	if request.Delete {
		return 0, e.inTurn(ctx, func() error { return e.history.DeleteTag(ctx, e.claim.Publisher(), request.Name) })
	}
	if err := manifest.CheckTagName(request.Name); err != nil {
		return 0, err
	}
	switch request.Version {
	case "":
		var result *api.Compaction
		result, err = e.Compact(ctx, &api.CompactRequest{LookForEdits: true}, nil)
		number = result.GetVersion()
	case "latest":
		err = e.NoticeAll(ctx)
		number = e.Head().Version
	default:
		number, err = e.history.Resolve(ctx, request.Version)
	}
	if err != nil {
		return 0, err
	}
	return number, e.inTurn(ctx, func() error {
		version, err := e.history.Load(ctx, number)
		if err == nil {
			err = e.history.CheckTag(ctx, request.Name, number)
		}
		if err == nil && !request.NoCopy {
			err = e.separate(ctx, version, progress)
		}
		if err != nil {
			return err
		}
		return version.SetTag(ctx, e.claim.Publisher(), request.Name)
	})
}

func (e *Engine) separate(ctx context.Context, version *manifest.Snapshot, progress Progress) error {
	var done atomic.Uint64
	err := e.plain.Separate(ctx, version, func(bytes int64) {
		if sum := done.Add(uint64(bytes)); progress != nil {
			progress(sum, version.TotalBytes)
		}
	})
	if err != nil && fault.KindOf(err) == fault.NoSpace {
		return fault.Because(fault.NoRoomForTag, nil, fmt.Errorf("no tag was made, since there is no room to copy version %d: %w", version.Version, err))
	}
	return err
}
