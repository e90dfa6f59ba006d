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
	outcome := api.OutcomeOf(err)
	failure := status.New(codes.Code(outcome.Code), outcome.Message)
	if outcome.Reason != "" {
		if detailed, err := failure.WithDetails(&api.Outcome{Reason: outcome.Reason, Details: outcome.Details}); err == nil {
			failure = detailed
		}
	}
	return failure.Err()
}

// Error is the inverse of [Status]. What is not a status, such as nil or io.EOF, stays as it is.
func Error(err error) error {
	carrier, ok := err.(interface{ GRPCStatus() *status.Status })
	if !ok {
		return err
	}
	failure, outcome := carrier.GRPCStatus(), &api.Outcome{}
	for _, detail := range failure.Details() {
		if explained, ok := detail.(*api.Outcome); ok {
			outcome = explained
		}
	}
	outcome.Code, outcome.Message = uint32(kindOf(failure.Code())), failure.Message()
	return outcome.Err()
}

func kindOf(code codes.Code) fault.Kind {
	switch {
	case code == codes.DeadlineExceeded:
		return fault.Canceled
	case code == codes.Unauthenticated: // A successor with another token has the address.
		return fault.Unavailable
	case code > codes.Unauthenticated:
		return fault.Internal
	}
	return fault.Kind(code)
}
