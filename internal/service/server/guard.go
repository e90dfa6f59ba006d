package server

import (
	"context"
	"crypto/subtle"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
)

// maxCalls is how many calls and streams may be open at once, over all connections.
const maxCalls = 16_384

const wrongToken = "the token is missing or wrong: `zj connect STORE` prints it for those who may write the store"

var errClosing = fault.Unavailable.Errorf("journald is shutting down")

// guard stands before every call: it checks the token, counts clients, and ends calls at shutdown.
type guard struct {
	authorization []byte
	closing       context.Context
	close         context.CancelFunc

	mu          sync.Mutex
	calls       int
	running     sync.WaitGroup
	connections int
	lastLeft    time.Time
}

func newGuard(token string) *guard {
	g := &guard{authorization: []byte("Bearer " + token), lastLeft: time.Now()}
	g.closing, g.close = context.WithCancel(context.Background())
	return g
}

func (g *guard) serverOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.InTapHandle(g.checkToken), grpc.StatsHandler(connectionCounter{g}),
		grpc.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (response any, err error) {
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
		err = errClosing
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

func (g *guard) countConnections(change int) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.connections, g.lastLeft = g.connections+change, time.Now()
}

// Unused returns for how long no client has been connected.
func (g *guard) Unused() time.Duration {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.connections > 0 {
		return 0
	}
	return time.Since(g.lastLeft)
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

type connectionCounter struct{ guard *guard }

func (connectionCounter) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (connectionCounter) HandleRPC(context.Context, stats.RPCStats) {}

func (connectionCounter) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return ctx
}

func (c connectionCounter) HandleConn(_ context.Context, event stats.ConnStats) {
	if _, began := event.(*stats.ConnBegin); began {
		c.guard.countConnections(1)
	} else {
		c.guard.countConnections(-1)
	}
}
