package simulation

import (
	"fmt"
	"maps"
	"slices"

	"github.com/zarrjournal/zarrjournal/proto/api"
)

func (r *run) remember(version uint64) {
	r.versions = maps.Clone(r.versions)
	r.versions[version] = r.model
}

func (r *run) forgetUntagged() {
	r.versions = maps.Clone(r.versions)
	maps.DeleteFunc(r.versions, func(number uint64, _ *model) bool { return !slices.Contains(r.tagged, number) })
}

func (r *run) anyVersion() uint64 {
	numbers := slices.Sorted(maps.Keys(r.versions))
	return numbers[r.g.IntN(len(numbers))]
}

// unchanging is an action that leaves the cells as they are, whether or not it happens.
func (r *run) unchanging(do func(*run) error) *action {
	return &action{after: r.model, run: func(r *run, _ bool) error { return do(r) }, inspect: func(*run) {}}
}

func (r *run) compactAction() *action {
	return r.unchanging(func(r *run) error {
		result, err := r.owner.Compact(ctx, &api.CompactRequest{LookForEdits: r.unnoticed}, nil)
		if err == nil {
			r.unnoticed = false
			r.remember(result.Version)
		}
		return err
	})
}

func (r *run) restoreAction(number uint64) *action {
	after, message := r.versions[number], fmt.Sprint("restore ", r.g.Uint64())
	return &action{
		after: after,
		run: func(r *run, _ bool) error {
			version, err := r.owner.Restore(ctx, &api.RestoreRequest{Version: fmt.Sprint(number), Message: message})
			if err == nil {
				r.model = after
				r.remember(version)
			}
			return err
		},
		inspect: func(r *run) {
			if head := r.owner.Head(); head.Message == message {
				r.model = after
				r.remember(head.Version)
			}
		},
	}
}

func (r *run) tagAction(number uint64) *action {
	return r.unchanging(func(r *run) error {
		_, err := r.owner.Tag(ctx, &api.TagRequest{Name: fmt.Sprint("v", number), Version: fmt.Sprint(number)}, nil)
		if err == nil {
			r.tagged = append(slices.Clip(r.tagged), number)
		}
		return err
	})
}

// collectAction collects all versions but the tagged ones and the newest.
func (r *run) collectAction() *action {
	known := r.versions
	r.forgetUntagged()
	if r.owner != nil && !r.unnoticed {
		if newest := r.owner.Head().Version; known[newest] != nil {
			r.versions[newest] = known[newest]
		}
	}
	return r.unchanging(func(r *run) error {
		_, err := r.owner.Collect(ctx, &api.CollectRequest{})
		return err
	})
}
