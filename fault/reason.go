package fault

import "errors"

// Reason says why an error happened, more exactly than its [Kind]. Programs may match it: the values are frozen.
type Reason string

// Details are the values that advice about an error needs, such as a job's name.
type Details map[string]string

// Because marks an error with a reason. The message stays as it is.
func Because(reason Reason, details Details, err error) error {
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
