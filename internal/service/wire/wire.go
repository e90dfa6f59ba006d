// Package wire holds what both ends of a connection to journald must agree on: limits, the form of
// errors, a codec that does not copy payloads, and the transport's settings.
package wire

import (
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const (
	// MaxMessage is the size of the largest message: one encoded chunk, and room for its ops.
	MaxMessage = 513 << 20
	// FrameSize is how much data a message holds where the data can be split.
	FrameSize = 4 << 20
)

// Status returns an error as the gRPC status of its kind. Nil, and a bare status, stay as they are.
func Status(err error) error {
	if _, ok := err.(interface{ GRPCStatus() *status.Status }); ok || err == nil {
		return err
	}
	return status.Error(codes.Code(fault.KindOf(err)), fault.Text(err))
}

// Error is the inverse of [Status]. What is not a status, such as nil or io.EOF, stays as it is.
func Error(err error) error {
	carrier, ok := err.(interface{ GRPCStatus() *status.Status })
	if !ok {
		return err
	}
	return classify(carrier.GRPCStatus().Code(), carrier.GRPCStatus().Message())
}

// OutcomeError returns the error in an outcome. It is nil for a write that was applied.
func OutcomeError(outcome *api.Outcome) error {
	return classify(codes.Code(outcome.GetCode()), outcome.GetMessage())
}

func classify(code codes.Code, message string) error {
	kind := fault.Kind(code)
	switch {
	case code == codes.OK:
		return nil
	case code == codes.DeadlineExceeded:
		kind = fault.Canceled
	case code == codes.Unauthenticated: // a successor with another token has the address
		kind = fault.Unavailable
	case code > codes.Unauthenticated:
		kind = fault.Internal
	}
	return kind.Errorf("%s", message)
}
