package server

import (
	"context"
	"log/slog"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zarrjournal/zarrjournal/internal/engine"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

const (
	// reconnectGrace lets a client come back that has hung up for a moment, as Python does to fork.
	reconnectGrace = 500 * time.Millisecond
	// firstClientGrace is how long an owner without clients may still be waiting for the one that started it.
	firstClientGrace = 3 * time.Second
	// callsGrace is how long the calls that a client has just cancelled may take to end.
	callsGrace    = 200 * time.Millisecond
	leaveInterval = 100 * time.Millisecond
)

// compact serves a client's compaction. One by the last client, who is leaving, shares requests with the release.
func (s *Server) compact(ctx context.Context, request *api.CompactRequest, progress engine.Progress) (*api.Compaction, error) {
	if request.Leaving && s.untilClosed && s.hasOneHolder() {
		began := time.Now()
		result, err := s.engine.CompactToLeave(ctx, request, progress)
		if confirmed := s.claim.Confirmed(); confirmed.After(began) {
			s.confirmedToLeave.Store(&confirmed)
		}
		return result, err
	}
	result, err := s.engine.Compact(ctx, request, progress)
	if err == nil && !request.Leaving {
		_ = s.claim.Rest(ctx) // The next heartbeat says the same.
	}
	return result, err
}

// leave serves a client that is done with the store. If the server stops for that reason, it has let go of the
// store before it answers.
func (s *Server) leave(ctx context.Context, request *api.LeaveRequest) *api.LeaveResponse {
	s.dismiss(ctx)
	if !s.untilClosed {
		return &api.LeaveResponse{}
	}
	s.dismissed.Store(true)
	ctx = context.WithoutCancel(ctx)
	switch {
	case s.Err() != nil || s.closing.Err() != nil:
	case s.unheldFor(0) && !s.hasWorkAhead() && s.closeOnceCallsEnd(callsGrace):
	case request.Starter && s.hasPort.Load() && !s.unheldFor(0) && s.allMayOwn() && s.canHandOver():
		// A scheduler kills what a task leaves behind, and clients elsewhere would then wait for the lease to end.
		// The others write on during this compaction, which leaves little for the one in resign.
		if !s.engine.AwaitsParts() {
			_, _ = s.engine.Compact(ctx, nil, nil) // That later one reports a failure.
		}
	default:
		// The next compaction and the next heartbeat say the same.
		_, _ = s.engine.AwaitPublished(ctx), s.claim.Rest(ctx)
		return &api.LeaveResponse{}
	}
	if confirmed := s.confirmedToLeave.Swap(nil); confirmed != nil {
		ctx = storage.UnfencedAt(ctx, *confirmed)
	}
	_ = s.resign(ctx, true) // Close returns the error.
	return &api.LeaveResponse{Stopped: true}
}

// canHandOver reports whether an owner on another host could carry on after a compaction here.
func (s *Server) canHandOver() bool {
	status := s.engine.Status()
	return s.claim.SharesLog() || len(s.engine.Journal().KeptJobs()) == 0 && status.CompactionError == ""
}

// hasWorkAhead reports whether writes are waiting that this owner is going to compact, or that only it can serve.
func (s *Server) hasWorkAhead() bool {
	status := s.engine.Status()
	if !s.claim.SharesLog() && len(status.Jobs) > 0 {
		return true
	}
	return status.WaitingWrites > 0 && status.CompactionError == "" && len(status.Conflicts) == 0 && !s.engine.AwaitsParts()
}

// stopWhenDone ends a server whose last client left while there was work ahead.
func (s *Server) stopWhenDone(ctx context.Context) {
	ticker := time.NewTicker(leaveInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if s.dismissed.Load() && s.unheldFor(reconnectGrace) && !s.hasWorkAhead() && s.closeOnceCallsEnd(0) {
			_ = s.resign(context.WithoutCancel(ctx), true) // Close returns the error.
		}
	}
}

// answerRequest waits until a process elsewhere asks for the store. A server that nobody here needs any more
// then hands over, which works through any firewall. Any other opens a port, if it may.
func (s *Server) answerRequest(ctx context.Context, options Options) {
	if s.claim.AwaitRequest(ctx) != nil {
		return
	}
	since := s.servingSince.Load()
	spare := options.HandsOver && since != nil && (s.dismissed.Load() && s.unheldFor(0) || min(s.Unused(), time.Since(*since)) >= firstClientGrace)
	if spare && s.canHandOver() && s.closeOnceCallsEnd(0) {
		_ = s.resign(context.WithoutCancel(ctx), true) // Close returns the error.
		return
	}
	if !s.record.OpensOnRequest {
		return
	}
	port, err := s.openPort(portOnRequest)
	if err == nil {
		_, err = backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, s.claim.Answer(ctx, port) })
	}
	if err != nil && ctx.Err() == nil {
		slog.Error("no port could be opened for another host", "cause", err)
	}
}
