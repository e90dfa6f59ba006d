package web

import (
	"context"
	"net"
)

// joiningConn can send two writes as one. net/http sends the first 4 KiB of a response on their own,
// which for a small chunk doubles the packets, and the times that the client wakes.
type joiningConn struct {
	*net.TCPConn
	joining bool
	held    []byte
}

// join sends all that write writes, and the first two parts together. Only the connection's handler may call it.
func (c *joiningConn) join(write func() error) error {
	c.joining = true
	err := write()
	held := c.held
	if c.joining, c.held = false, held[:0]; err == nil && len(held) > 0 {
		_, err = c.TCPConn.Write(held)
	}
	return err
}

func (c *joiningConn) Write(data []byte) (int, error) {
	switch {
	case !c.joining:
		return c.TCPConn.Write(data)
	case len(c.held) == 0:
		c.held = append(c.held, data...)
		return len(data), nil
	}
	held := c.held
	c.joining, c.held = false, held[:0]
	n, err := (&net.Buffers{held, data}).WriteTo(c.TCPConn)
	return max(int(n)-len(held), 0), err
}

type joiningListener struct{ *net.TCPListener }

func (l joiningListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return &joiningConn{TCPConn: conn}, nil
}

type connKey struct{}

func rememberConn(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connKey{}, conn)
}

// joiningConnOf returns a request's connection, or nil under TLS.
func joiningConnOf(ctx context.Context) *joiningConn {
	conn, _ := ctx.Value(connKey{}).(*joiningConn)
	return conn
}
