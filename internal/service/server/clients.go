package server

import (
	"context"
	"sync"
	"time"

	"google.golang.org/grpc/stats"

	"github.com/zarrjournal/zarrjournal/proto/api"
)

// clients knows who is connected, and who of them holds the store open. A client holds it from its connection
// on, until it says that it is only passing, or leaves.
type clients struct {
	mu          sync.Mutex
	connections int
	lastChange  time.Time
	holders     map[*holder]struct{}
	// lastHeld is when a holder last went away.
	lastHeld time.Time
}

// holder is one gRPC connection.
type holder struct{ mayOwn bool }

type holderKey struct{}

func newClients() *clients {
	return &clients{holders: map[*holder]struct{}{}, lastChange: time.Now()}
}

func (c *clients) countConnections(change int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.connections, c.lastChange = c.connections+change, time.Now()
}

// Unused returns for how long no client has been connected.
func (c *clients) Unused() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.connections > 0 {
		return 0
	}
	return time.Since(c.lastChange)
}

// introduce records what the client of a call says about itself.
func (c *clients) introduce(ctx context.Context, hello *api.HelloRequest) {
	caller := ctx.Value(holderKey{}).(*holder)
	c.mu.Lock()
	defer c.mu.Unlock()
	if _, held := c.holders[caller]; held && hello.Passing {
		delete(c.holders, caller)
		c.lastHeld = time.Now()
	}
	// A connection that has ended has a context that has ended, and must not come back.
	if caller.mayOwn = hello.MayOwn; !hello.Passing && ctx.Err() == nil {
		c.holders[caller] = struct{}{}
	}
}

// dismiss has the client of a call or of a connection hold the store no longer.
func (c *clients) dismiss(ctx context.Context) { c.introduce(ctx, &api.HelloRequest{Passing: true}) }

// unheldFor reports whether no client has held the store for so long.
func (c *clients) unheldFor(period time.Duration) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.holders) == 0 && time.Since(c.lastHeld) >= period
}

func (c *clients) hasOneHolder() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.holders) == 1
}

// allMayOwn reports whether each holder would start another owner if this one were gone.
func (c *clients) allMayOwn() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for each := range c.holders {
		if !each.mayOwn {
			return false
		}
	}
	return true
}

// These four methods make a [stats.Handler], by which gRPC tells of connections.

func (*clients) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context { return ctx }

func (*clients) HandleRPC(context.Context, stats.RPCStats) {}

func (*clients) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return context.WithValue(ctx, holderKey{}, &holder{})
}

func (c *clients) HandleConn(ctx context.Context, event stats.ConnStats) {
	if _, began := event.(*stats.ConnBegin); began {
		c.countConnections(1)
		c.introduce(ctx, &api.HelloRequest{})
	} else {
		c.countConnections(-1)
		c.dismiss(ctx)
	}
}
