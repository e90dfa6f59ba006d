package server

import (
	"context"
	"crypto/subtle"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// maxCalls is how many calls and streams may be open at once, over all connections.
const maxCalls = 16_384

const wrongToken = "the token is missing or wrong: it is in the owner's record, which those who may write the store can read"

var errClosing = fault.Unavailable.Errorf("journald is shutting down")

// guard stands before every call: it checks the token, counts clients, and ends calls at shutdown.
type guard struct {
	*clients
	authorization []byte
	closing       context.Context
	close         context.CancelFunc
	// claim is nil in a server that is not the owner.
	claim atomic.Pointer[owner.Claimed]

	mu      sync.Mutex
	calls   int
	running sync.WaitGroup
}

func newGuard(token string) *guard {
	g := &guard{authorization: []byte("Bearer " + token), clients: newClients()}
	g.closing, g.close = context.WithCancel(context.Background())
	return g
}

func (g *guard) serverOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.InTapHandle(g.checkToken), grpc.StatsHandler(g.clients),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
			switch request := request.(type) {
			case *api.HelloRequest:
				g.introduce(ctx, request)
			case *api.LeaveRequest: // It may wait for all other calls to end, so it does not count as one.
				return handle(ctx, request)
			}
			err = g.run(ctx, func(ctx context.Context) (err error) {
				response, err = handle(ctx, request)
				return err
			})
			return response, err
		}),
		grpc.StreamInterceptor(g.runStream),
	}
}

// checkToken runs before any of a call's messages is read, so a stranger costs no memory.
func (g *guard) checkToken(ctx context.Context, info *tap.Info) (context.Context, error) {
	if given := info.Header.Get("authorization"); len(given) != 1 || !g.admits(given[0]) {
		return nil, status.Error(codes.Unauthenticated, wrongToken)
	}
	connOf(ctx).trusted.Store(true)
	return ctx, nil
}

func (g *guard) admits(authorization string) bool {
	return subtle.ConstantTimeCompare([]byte(authorization), g.authorization) == 1
}

func (g *guard) run(ctx context.Context, call func(context.Context) error) error {
	return wire.Status(g.within(ctx, call))
}

// within runs a call that shutdown ends, and waits for.
func (g *guard) within(ctx context.Context, call func(context.Context) error) error {
	if err := g.enter(); err != nil {
		return err
	}
	defer g.leave()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(g.closing, cancel)()
	err := call(ctx)
	if err != nil && g.closing.Err() != nil {
		return errClosing
	}
	return g.explain(ctx, err)
}

// explain replaces the failure of a call whose journal was removed or taken over under it, so that its client
// looks for the owner again.
func (g *guard) explain(ctx context.Context, err error) error {
	claim := g.claim.Load()
	if err == nil || claim == nil || fault.KindOf(err) != fault.Internal && fault.KindOf(err) != fault.Damaged {
		return err
	}
	if lost := claim.Confirm(ctx); errors.Is(lost, fault.Unavailable) {
		return lost
	}
	return err
}

func (g *guard) enter() error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.closing.Err() != nil {
		return errClosing
	}
	if g.calls == maxCalls {
		return fault.Invalid.Errorf("%d calls are open, which is the limit: use fewer threads, or spools", maxCalls)
	}
	g.calls++
	g.running.Add(1)
	return nil
}

func (g *guard) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls--
	g.running.Done()
}

// drain refuses new calls, ends those under way, and waits for them.
func (g *guard) drain() {
	g.mu.Lock()
	g.close()
	g.mu.Unlock()
	g.running.Wait()
}

// closeOnceCallsEnd refuses new calls, if those under way end within so long. It reports whether they did.
func (g *guard) closeOnceCallsEnd(patience time.Duration) bool {
	for deadline := time.Now().Add(patience); ; time.Sleep(time.Millisecond) {
		g.mu.Lock()
		idle := g.calls == 0
		if idle {
			g.close()
		}
		g.mu.Unlock()
		if idle || time.Now().After(deadline) {
			return idle
		}
	}
}

// runStream runs a handler aside, and returns at shutdown without it. That ends the stream, which is
// the only way to wake a send or a receive that a stalled client keeps waiting.
func (g *guard) runStream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	done := make(chan error, 1)
	go func() {
		done <- g.run(stream.Context(), func(ctx context.Context) error { return handle(server, guardedStream{stream, ctx}) })
	}()
	select {
	case err := <-done:
		return err
	case <-g.closing.Done():
		return wire.Status(errClosing)
	}
}

type guardedStream struct {
	grpc.ServerStream
	ctx context.Context
}

func (s guardedStream) Context() context.Context { return s.ctx }
