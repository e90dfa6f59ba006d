package fault

import (
	"errors"
	"os"
	"strings"
)

// Advice words the way out of each reason for one interface, such as a command line. In a text, ${name} stands
// for the detail of that name.
type Advice map[Reason]string

// Add returns the error with this advice at the end of its message, in place of any other interface's.
// An error that has no advice here, or is nil, stays as it is.
func (a Advice) Add(err error) error {
	reason, details := ReasonOf(err)
	if a[reason] == "" {
		return err
	}
	return &advised{cause: err, suffix: "; " + details.fill(a[reason])}
}

func (d Details) fill(text string) string {
	return os.Expand(text, func(name string) string { return d[name] })
}

type advised struct {
	cause  error
	suffix string
}

func (e *advised) Error() string { return Text(e.cause) + e.suffix }
func (e *advised) Unwrap() error { return e.cause }

// Text returns an error's message without advice. It is UTF-8, as protobuf needs it, even if the message quotes
// a file name of other bytes.
func Text(err error) string {
	text := err.Error()
	if e, ok := errors.AsType[*advised](err); ok {
		text = strings.Replace(text, e.suffix, "", 1)
	}
	return strings.ToValidUTF8(text, "\uFFFD")
}
