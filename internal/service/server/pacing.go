package server

import (
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/peer"

	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
)

const (
	// bulkBytes is how much a connection may send without a turn, between two writes.
	bulkBytes = 128 << 10
	// A turn ends when a write is logged, when the connection is silent with none in hand, or after longestTurn.
	silentTurn  = 250 * time.Millisecond
	longestTurn = 2 * time.Second
	// On the direct socket, messages of over largeBytes also share largeRoom, which is well within maxInFlight.
	largeBytes = 2 * wire.FrameSize
	largeRoom  = 512 << 20
)

// pacer bounds the memory of messages that have begun to arrive. gRPC reads from every connection
// at once, so a crowd of writers would each have most of a large message in memory. Here they take
// turns, and the others' data waits on their side of the socket.
type pacer struct {
	net.Listener
	turns chan struct{}
	room  *semaphore.Weighted
}

func paced(listener net.Listener) net.Listener {
	return &pacer{listener, make(chan struct{}, max(16, 4*parallel.Cores())), semaphore.NewWeighted(largeRoom)}
}

func (p *pacer) Accept() (net.Conn, error) {
	conn, err := p.Listener.Accept()
	if err != nil {
		return nil, err
	}
	c := &pacedConn{Conn: conn, turns: p.turns, room: p.room}
	c.timer = time.AfterFunc(longestTurn, c.endTurn)
	return c, nil
}

type pacedConn struct {
	net.Conn
	turns chan struct{}
	room  *semaphore.Weighted
	timer *time.Timer
	// trusted is set once it has shown the token. A stranger's data is dropped, and must take no turn.
	trusted atomic.Bool

	mu       sync.Mutex
	received int       // The bytes that have arrived since the last turn or write.
	inHand   int       // The writes that have arrived and are not yet logged.
	began    time.Time // When its turn began, or zero if it has none.
	taken    int64     // Its part of the room, which it keeps past its turn while its write is in hand.
}

// expect returns once there is room for a message of some size, and the connection, a trusted one, may send it.
func (c *pacedConn) expect(bytes int) {
	if bytes > largeBytes {
		// More messages than cores would only wait in memory.
		part := min(max(int64(bytes), largeRoom/int64(parallel.Cores()+1)), largeRoom)
		_ = c.room.Acquire(context.Background(), part) // Only the owner's own work keeps room for longer than a turn.
		c.mu.Lock()
		c.taken += part
		c.mu.Unlock()
	}
	c.awaitTurn(bytes)
}

// awaitTurn returns once the connection may send so much more.
func (c *pacedConn) awaitTurn(bytes int) {
	c.mu.Lock()
	needsTurn := c.trusted.Load() && c.received+bytes >= bulkBytes && c.began.IsZero()
	c.mu.Unlock()
	if needsTurn {
		c.turns <- struct{}{} // This wait is bounded, since a timer ends every turn.
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if needsTurn {
		c.began = time.Now()
	}
	c.setTimer()
}

func (c *pacedConn) Read(p []byte) (int, error) {
	c.awaitTurn(0)
	n, err := c.Conn.Read(p)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.received += n
	return n, err
}

// setTimer schedules the end of the connection's turn, if it has one. The caller holds mu.
func (c *pacedConn) setTimer() {
	if left := longestTurn - time.Since(c.began); c.inHand > 0 && !c.began.IsZero() {
		c.timer.Reset(left)
	} else if !c.began.IsZero() {
		c.timer.Reset(min(silentTurn, left))
	}
}

func (c *pacedConn) take(writes int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inHand += writes
	c.setTimer()
}

func (c *pacedConn) endTurn() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.taken > 0 && c.inHand == 0 {
		c.room.Release(c.taken)
		c.taken = 0
	}
	if c.received = 0; !c.began.IsZero() {
		c.began = time.Time{}
		<-c.turns
	}
}

// pacedAddress lets a call find its connection.
type pacedAddress struct {
	net.Addr
	conn *pacedConn
}

func (c *pacedConn) RemoteAddr() net.Addr { return pacedAddress{c.Conn.RemoteAddr(), c} }

func connOf(ctx context.Context) *pacedConn {
	caller, _ := peer.FromContext(ctx)
	return caller.Addr.(pacedAddress).conn
}

// keepTurn says that a write from a call's connection is in memory, until done is called.
func keepTurn(ctx context.Context) (done func()) {
	conn := connOf(ctx)
	conn.take(1)
	return func() {
		conn.take(-1)
		conn.endTurn()
	}
}
