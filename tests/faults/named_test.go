package faults_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
)

// These writes go by a path or a dimension, so no opening of an array has looked for edits before them.
func TestAWriteSeesTheNodesThatAnotherToolHasAddedOrRemoved(t *testing.T) {
	t.Parallel()
	byDay := layout(2, 2)
	byDay.DimensionNames = []string{"day"}
	removeU, addNew := func(s *site) { s.remove("u") }, func(s *site) { s.plainArray("new", byDay, 5, 6) }
	move := func(from, to string) step {
		return func(ctx context.Context, store *client.Store) error { return store.Move(ctx, from, to) }
	}
	drop := func(ctx context.Context, store *client.Store) error {
		_, err := store.Drop(ctx, "", "day", 0, 1)
		return err
	}
	upsert := func(ctx context.Context, store *client.Store) error {
		day, err := client.OpenArray[int32](ctx, store, "day")
		if err != nil {
			return err
		}
		u, err := client.OpenArray[int32](ctx, store, "u")
		if err == nil {
			_, err = store.Apply(ctx, client.Upsert(day, []int32{15}, u.Rows(0, []int32{7})))
		}
		return err
	}
	for name, c := range map[string]struct {
		edit    func(*site)
		write   step
		refusal error
		want    contents
	}{
		"a move onto a removed array":       {removeU, move("day", "u"), nil, contents{"u": {10, 20}}},
		"a move below a removed array":      {removeU, move("day", "u/v"), nil, contents{"u/v": {10, 20}}},
		"a move of an added array":          {addNew, move("new", "v"), nil, contents{"day": {10, 20}, "u": {1, 2}, "v": {5, 6}}},
		"a creation over a removed array":   {removeU, create("u", layout(1, 1)), nil, contents{"day": {10, 20}, "u": {0}}},
		"a creation below a removed array":  {removeU, create("u/v", layout(1, 1)), nil, contents{"day": {10, 20}, "u/v": {0}}},
		"a drop beside an added array":      {addNew, drop, nil, contents{"day": {20}, "u": {2}, "new": {6}}},
		"an upsert that lacks an added one": {addNew, upsert, fault.Invalid, contents{"day": {10, 20}, "u": {1, 2}, "new": {5, 6}}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			s.do(create("day", byDay), create("u", byDay), write("day", 0, 10, 20), write("u", 0, 1, 2), compact)
			c.edit(s)
			require.ErrorIs(t, s.try(c.write), c.refusal)
			s.compactsTo(c.want)
		})
	}
}
