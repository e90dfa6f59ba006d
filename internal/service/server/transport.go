package server

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/zarrjournal/zarrjournal/internal/base/scratch"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const (
	maxStreamsPerConnection = 1024
	// stopGrace lets the last responses reach their clients.
	stopGrace = 250 * time.Millisecond
)

// transport is the listeners of one service.
type transport struct {
	*guard
	service  api.JournalServiceServer
	network  Network
	endpoint owner.Endpoint
	socket   *scratch.Socket
	hasPort  atomic.Bool

	// serving guards servers, to which a port may be added at any time.
	serving sync.Mutex
	servers []*grpc.Server
}

func listen(network Network, service api.JournalServiceServer) (*transport, error) {
	socket, err := scratch.Listen()
	if err != nil {
		return nil, err
	}
	t := &transport{service: service, network: network, socket: socket, endpoint: owner.Endpoint{
		Socket: socket.Path(), Token: rand.Text(), OpensOnRequest: network.OpensOnRequest && network.Listen == "",
	}}
	t.guard = newGuard(t.endpoint.Token)
	t.serve(socket)
	if err = t.listenDirectly(); err == nil && network.Listen != "" && network.Listen != NoPort {
		t.endpoint.Port, err = t.openPort(network.Listen)
	}
	if err != nil {
		return nil, errors.Join(err, t.stop())
	}
	return t, nil
}

func (t *transport) listenDirectly() error {
	listener, err := scratch.ListenAt(wire.DirectSocket(t.endpoint.Socket))
	if err != nil {
		return err
	}
	context.AfterFunc(t.closing, func() { _ = listener.Close() })
	go (&directServer{guard: t.guard, service: t.service}).serve(paced(listener))
	return nil
}

func (t *transport) serve(listener net.Listener, options ...grpc.ServerOption) {
	t.serving.Lock()
	defer t.serving.Unlock()
	if t.closing.Err() != nil {
		_ = listener.Close()
		return
	}
	if listener.Addr().Network() == "tcp" {
		t.hasPort.Store(true)
	}
	options = append(append(options, wire.ServerOptions()...), t.serverOptions()...)
	server := grpc.NewServer(append(options, grpc.MaxConcurrentStreams(maxStreamsPerConnection), grpc.WaitForHandlers(true))...)
	api.RegisterJournalServiceServer(server, t.service)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	t.servers = append(t.servers, server)
	go func() { _ = server.Serve(paced(listener)) }() // Serve returns when stop is called.
}

func (t *transport) stop() error {
	t.drain()
	t.serving.Lock()
	defer t.serving.Unlock()
	for _, server := range t.servers {
		force := time.AfterFunc(stopGrace, server.Stop)
		server.GracefulStop()
		force.Stop()
	}
	return t.socket.Remove()
}
