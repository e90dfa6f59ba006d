package storage

import (
	"context"
	"time"
)

// A bucket cannot make a change depend on another key. So a publisher looks at its stage first, and may be fenced
// between that look and its request: only the request's own condition holds it back then. That is so however short
// the time in between, so changes that are made together share their looks.

// trustedFor is how long one look serves. No claimant takes over after so short a silence, unless it is forced to.
const trustedFor = 500 * time.Millisecond

type unfencedKey struct{}

// UnfencedAt returns a context for changes that are made together, by a caller who was still the owner at some time.
func UnfencedAt(ctx context.Context, when time.Time) context.Context {
	return context.WithValue(ctx, unfencedKey{}, when)
}

// Alone undoes [UnfencedAt], for a change that has no condition to hold it back.
func Alone(ctx context.Context) context.Context { return context.WithValue(ctx, unfencedKey{}, nil) }

// IsTrusted reports whether a change under [UnfencedAt] may do without a look, given when the last one began.
func IsTrusted(ctx context.Context, lastLook time.Time) bool {
	when, together := ctx.Value(unfencedKey{}).(time.Time)
	return together && min(time.Since(when), time.Since(lastLook)) < trustedFor
}
