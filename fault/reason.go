package fault

import (
	"errors"
	"fmt"
)

// Reason says why an error happened, more exactly than its [Kind]. Programs may match it: the values are frozen.
type Reason string

// Details are the values that advice about an error needs, such as a job's name.
type Details map[string]string

// Because marks an error with a reason. If every interface has the same advice for that, the message ends with it.
func Because(reason Reason, details Details, err error) error {
	if text := commonAdvice[reason]; text != "" {
		err = fmt.Errorf("%w; %s", err, details.fill(text))
	}
	return Received(reason, details, err)
}

// Received is [Because] for an error that another process has worded. The message stays as it is.
func Received(reason Reason, details Details, err error) error {
	return &explained{error: err, reason: reason, details: details}
}

type explained struct {
	error
	reason  Reason
	details Details
}

func (e *explained) Unwrap() error { return e.error }

// ReasonOf returns an error's outermost reason with its details, or "" if it has none.
func ReasonOf(err error) (Reason, Details) {
	if e, ok := errors.AsType[*explained](err); ok {
		return e.reason, e.details
	}
	return "", nil
}
