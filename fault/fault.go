// Package fault sorts errors by what the caller can do about them.
//
// Test for a kind with [errors.Is]: errors.Is(err, fault.Conflict). Kinds survive wrapping and the
// trip through journald. A message names the cause. Where the way out depends on the interface, such as
// a flag or a method, the error has a [Reason], for which each interface words its own advice.
package fault

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"syscall"
)

// Kind is a class of error. Its value is the gRPC status code that carries it.
type Kind uint32

// The kinds. A write that fails with any but OutcomeUnknown, Canceled or Unavailable changed nothing.
const (
	Canceled       Kind = 1  // the context ended
	OutcomeUnknown Kind = 2  // a write may or may not have been applied
	Invalid        Kind = 3  // bad input, or input past a limit
	NotFound       Kind = 5  // no such array, version, tag or job
	Exists         Kind = 6  // another node or tag is there
	Denied         Kind = 7  // no permission
	NoSpace        Kind = 8  // the disk, the quota or the journal is full
	Stale          Kind = 9  // the handle's array was replaced or removed
	Conflict       Kind = 10 // another writer or tool changed the same thing
	OutOfBounds    Kind = 11 // a selection outside the array
	Unsupported    Kind = 12 // a codec, type or format that cannot be handled exactly
	Internal       Kind = 13 // an I/O error or a bug
	Unavailable    Kind = 14 // the owner is gone or was replaced; find it again and resend
	Damaged        Kind = 15 // a file is damaged or missing
)

var names = map[Kind]string{
	Canceled: "canceled", OutcomeUnknown: "outcome unknown", Invalid: "invalid", NotFound: "not found",
	Exists: "exists", Denied: "denied", NoSpace: "no space", Stale: "stale", Conflict: "conflict",
	OutOfBounds: "out of bounds", Unsupported: "unsupported", Internal: "internal",
	Unavailable: "unavailable", Damaged: "damaged",
}

func (k Kind) Error() string { return names[k] }

// Errorf returns an error of this kind, formatted as by [fmt.Errorf].
func (k Kind) Errorf(format string, args ...any) error {
	return &classified{kind: k, cause: fmt.Errorf(format, args...)}
}

type classified struct {
	kind  Kind
	cause error
}

func (e *classified) Error() string   { return e.cause.Error() }
func (e *classified) Unwrap() []error { return []error{e.kind, e.cause} }

// KindOf returns the outermost kind of a non-nil error, or else the one that fits its cause.
func KindOf(err error) Kind {
	if kind, ok := errors.AsType[Kind](err); ok {
		return kind
	}
	switch {
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return Canceled
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return NoSpace
	case errors.Is(err, fs.ErrPermission), errors.Is(err, syscall.EROFS):
		return Denied
	}
	return Internal
}
