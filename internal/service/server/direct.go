package server

import (
	"context"
	"errors"
	"io"
	"net"
	"path"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/peer"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const (
	// maxDirect bounds the connections to the direct socket, each of which takes a file descriptor
	// for one call at a time. Further calls share their process's gRPC connection.
	maxDirect    = 512
	tokenTimeout = 10 * time.Second
	acceptPause  = 10 * time.Millisecond
)

// directServer serves the calls that carry cells to clients on this host. See [wire.Pipe].
type directServer struct {
	guard   *guard
	service api.JournalServiceServer
	open    atomic.Int32
}

// serve returns once the listener is closed.
func (d *directServer) serve(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil:
			time.Sleep(acceptPause) // The process is out of file descriptors for now.
		default:
			go d.serveConn(conn.(*pacedConn))
		}
	}
}

func (d *directServer) serveConn(conn *pacedConn) {
	defer conn.Close()
	wire.Widen(conn.Conn)
	pipe := wire.NewPipe(conn)
	_ = conn.SetDeadline(time.Now().Add(tokenTimeout))
	if token, err := pipe.ReadText(wire.TokenFrame); err != nil || !d.guard.admits("Bearer "+token) {
		_ = pipe.WriteEnd(fault.Denied.Errorf("%s", wrongToken))
		return
	}
	defer d.open.Add(-1)
	if d.open.Add(1) > maxDirect {
		_ = pipe.WriteEnd(fault.Invalid.Errorf("the direct socket has its %d connections: use gRPC", maxDirect))
		return
	}
	conn.trusted.Store(true)
	pipe.Expect = conn.expect
	d.guard.countConnections(1)
	defer d.guard.countConnections(-1)
	_ = conn.SetDeadline(time.Time{})
	// This wakes a call that a stalled client keeps waiting.
	defer context.AfterFunc(d.guard.closing, func() {
		_, _ = conn.SetReadDeadline(time.Now()), conn.SetWriteDeadline(time.Now().Add(stopGrace))
	})()
	ctx := peer.NewContext(context.Background(), &peer.Peer{Addr: conn.RemoteAddr()})
	// After a failed call, its unread messages are in the way of the next.
	for err := error(nil); pipe.WriteEnd(err) == nil && err == nil; {
		var method string
		if method, err = pipe.ReadText(wire.MethodFrame); err == nil {
			err = d.guard.within(ctx, func(ctx context.Context) error { return d.call(&directStream{ctx: ctx, pipe: pipe}, method) })
		}
	}
}

func (d *directServer) call(stream *directStream, method string) error {
	if !wire.IsDirect(method) {
		return fault.Unsupported.Errorf("%q is not served on the direct socket: use gRPC", method)
	}
	for _, streaming := range api.JournalService_ServiceDesc.Streams {
		if streaming.StreamName == path.Base(method) {
			stream.streams = streaming.ClientStreams
			return streaming.Handler(d.service, stream)
		}
	}
	for _, unary := range api.JournalService_ServiceDesc.Methods {
		if unary.MethodName == path.Base(method) {
			response, err := unary.Handler(d.service, stream.ctx, stream.RecvMsg, nil)
			if err != nil {
				return err
			}
			return stream.SendMsg(response)
		}
	}
	return errors.ErrUnsupported
}

// directStream is what handlers use of a [grpc.ServerStream].
type directStream struct {
	grpc.ServerStream
	ctx  context.Context
	pipe *wire.Pipe
	// streams says that the requests are a stream, whose sender waits for each response.
	streams bool
}

func (s *directStream) Context() context.Context { return s.ctx }

func (s *directStream) RecvMsg(message any) error {
	err := s.pipe.ReadMessage(message)
	if errors.Is(err, io.EOF) && !s.streams {
		return fault.Invalid.Errorf("the call has no request")
	}
	return err
}

func (s *directStream) SendMsg(message any) error {
	if err := s.pipe.WriteMessage(message); err != nil || !s.streams {
		return err
	}
	return s.pipe.Flush()
}
