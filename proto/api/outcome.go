// Package api has the messages and the service of journald, as proto/zarrjournal/v1 defines them.
package api

import (
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
)

// OutcomeOf returns the outcome that carries an error with its kind, reason and details. It is empty for nil.
func OutcomeOf(err error) *Outcome {
	if err == nil {
		return &Outcome{}
	}
	reason, details := fault.ReasonOf(err)
	outcome := &Outcome{Code: uint32(fault.KindOf(err)), Message: fault.Text(err), Reason: string(reason), Details: map[string]string{}}
	for name, value := range details {
		outcome.Details[name] = strings.ToValidUTF8(value, "\uFFFD")
	}
	return outcome
}

// Err is the inverse of [OutcomeOf].
func (x *Outcome) Err() error {
	if x.GetCode() == 0 {
		return nil
	}
	err := fault.Kind(x.Code).Errorf("%s", x.Message)
	if x.Reason == "" {
		return err
	}
	return fault.Received(fault.Reason(x.Reason), x.Details, err)
}
