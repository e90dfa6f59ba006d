// Package parallel runs a function over a sequence on a bounded number of goroutines.
package parallel

import (
	"cmp"
	"context"
	"iter"
	"sync"

	"golang.org/x/sync/errgroup"
)

// Each calls do for every item, on up to workers goroutines, and returns the first error of either.
// The workers last, so their stacks grow once.
func Each[T any](ctx context.Context, workers int, items iter.Seq2[T, error], do func(context.Context, T) error) error {
	if workers <= 1 {
		return feed(ctx, items, func(item T) error { return do(ctx, item) })
	}
	group, ctx := errgroup.WithContext(ctx)
	queue := make(chan T)
	work := func(item T) error {
		for open := true; open; item, open = <-queue {
			if err := do(ctx, item); err != nil {
				return err
			}
		}
		return nil
	}
	fed := feed(ctx, items, func(item T) error {
		select {
		case queue <- item:
			return nil
		default:
		}
		if workers > 0 {
			workers--
			group.Go(func() error { return work(item) })
			return nil
		}
		select {
		case queue <- item:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	})
	close(queue)
	if err := group.Wait(); err != nil {
		return err
	}
	return fed
}

func feed[T any](ctx context.Context, items iter.Seq2[T, error], take func(T) error) error {
	for item, err := range items {
		if err == nil {
			err = ctx.Err()
		}
		if err == nil {
			err = take(item)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Over adapts a sequence that cannot fail.
func Over[T any](items iter.Seq[T]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item := range items {
			if !yield(item, nil) {
				return
			}
		}
	}
}

// Times is [Each] for the numbers from 0 up to count.
func Times(ctx context.Context, workers, count int, do func(context.Context, int) error) error {
	return Each(ctx, min(workers, count), func(yield func(int, error) bool) {
		for i := range count {
			if !yield(i, nil) {
				return
			}
		}
	}, do)
}

// Together runs steps side by side, so that their requests overlap. It waits for all, and returns the error of the first that failed.
func Together(steps ...func() error) error {
	failures := make([]error, len(steps))
	var running sync.WaitGroup
	for i, step := range steps[1:] {
		running.Go(func() { failures[i+1] = step() })
	}
	failures[0] = steps[0]()
	running.Wait()
	return cmp.Or(failures...)
}
