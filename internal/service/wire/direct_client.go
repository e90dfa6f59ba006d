package wire

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"google.golang.org/grpc"

	"github.com/zarrjournal/zarrjournal/fault"
)

// idleLines is how many connections to the direct socket are kept for later calls.
const idleLines = 8

// direct makes calls on an owner's direct socket.
type direct struct {
	socket, token string
	open          context.Context
	idle          chan *line
}

// line is a connection to the direct socket. It waits for as long as the owner shows signs of life.
type line struct {
	*Pipe
	socket net.Conn
	// alive is nil during the handshake.
	alive func() bool
	close func()
}

func (l *line) Read(p []byte) (int, error) {
	for {
		_ = l.socket.SetReadDeadline(time.Now().Add(pingAfter))
		if n, err := l.socket.Read(p); !l.waitsOn(err) {
			return n, err
		}
	}
}

func (l *line) Write(p []byte) (int, error) {
	for sent := 0; ; {
		_ = l.socket.SetWriteDeadline(time.Now().Add(pingAfter))
		n, err := l.socket.Write(p[sent:])
		if sent += n; !l.waitsOn(err) {
			return sent, err
		}
	}
}

func (l *line) waitsOn(err error) bool {
	return errors.Is(err, os.ErrDeadlineExceeded) && l.alive != nil && l.alive()
}

func (d *direct) dial(ctx context.Context) (*line, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "unix", d.socket)
	if err != nil {
		return nil, broken(err)
	}
	Widen(socket)
	forget := context.AfterFunc(d.open, func() { _ = socket.Close() })
	l := &line{socket: socket, close: func() {
		forget()
		_ = socket.Close()
	}}
	l.Pipe = NewPipe(l)
	defer context.AfterFunc(ctx, l.close)()
	_, _ = l.WriteText(TokenFrame, d.token), l.Flush() // The read below reports a failure.
	if err := l.ReadMessage(nil); !errors.Is(err, io.EOF) {
		l.close()
		return nil, err
	}
	return l, nil
}

// answers tells a busy owner from a paused one.
func (d *direct) answers(ctx context.Context) bool {
	l, err := d.dial(ctx)
	if err == nil {
		l.close()
	}
	return !errors.Is(err, fault.Unavailable)
}

// begin starts a call. It returns nil if gRPC is to make it: the socket takes only so many connections.
func (d *direct) begin(ctx context.Context, method string) *directCall {
	if d == nil || !IsDirect(method) || ctx.Err() != nil {
		return nil
	}
	var l *line
	select {
	case l = <-d.idle:
	default:
		if l, _ = d.dial(ctx); l == nil {
			return nil
		}
	}
	l.alive = func() bool { return d.answers(ctx) }
	_ = l.WriteText(MethodFrame, method) // The first message flushes it.
	return &directCall{line: l, ctx: ctx, idle: d.idle, keep: context.AfterFunc(ctx, l.close)}
}

// directCall is what generated code uses of a [grpc.ClientStream].
type directCall struct {
	grpc.ClientStream
	line *line
	ctx  context.Context
	idle chan<- *line
	keep func() bool
	// streams says that the requests are a stream, after which the connection is not used again.
	streams bool
	ended   error
}

func (c *directCall) Context() context.Context { return c.ctx }

// SendMsg leaves it to RecvMsg to say why a connection broke, as gRPC does.
func (c *directCall) SendMsg(message any) error {
	if c.ended != nil {
		return io.EOF
	}
	err := c.line.WriteMessage(message)
	broke := c.line.Flush()
	switch {
	case broke == nil:
		return err
	case errors.Is(broke, os.ErrDeadlineExceeded):
		c.line.close() // The owner is silent, so RecvMsg would wait in vain for its error.
	}
	if c.streams {
		return io.EOF
	}
	return nil
}

func (c *directCall) CloseSend() error {
	if c.streams && c.ended == nil {
		_ = c.line.WriteEnd(nil)
	}
	return nil
}

func (c *directCall) RecvMsg(message any) error {
	if c.ended == nil {
		if c.ended = c.line.ReadMessage(message); c.ended != nil {
			c.release(errors.Is(c.ended, io.EOF) && !c.streams)
		}
	}
	return c.ended
}

func (c *directCall) release(reusable bool) {
	if c.keep() && reusable {
		select {
		case c.idle <- c.line:
			return
		default:
		}
	}
	c.line.close()
}

// NewStream starts a streaming call, on the direct socket if it can.
func (c *Conn) NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, options ...grpc.CallOption) (grpc.ClientStream, error) {
	if call := c.direct.begin(ctx, method); call != nil {
		call.streams = desc.ClientStreams
		return call, nil
	}
	return c.ClientConn.NewStream(ctx, desc, method, options...)
}

// Invoke makes a unary call, on the direct socket if it can.
func (c *Conn) Invoke(ctx context.Context, method string, request, response any, options ...grpc.CallOption) error {
	call := c.direct.begin(ctx, method)
	if call == nil {
		return c.ClientConn.Invoke(ctx, method, request, response, options...)
	}
	if err := call.SendMsg(request); err != nil {
		call.release(false)
		return err
	}
	if err := call.RecvMsg(response); err != nil {
		return err
	}
	_ = call.RecvMsg(nil) // This reads the End frame.
	return nil
}
