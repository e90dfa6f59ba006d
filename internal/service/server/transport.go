package server

import (
	"context"
	"crypto/rand"
	"errors"
	"net"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/zarrjournal/zarrjournal/fault"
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

// Network says where to listen besides the Unix socket.
type Network struct {
	// Listen is a TCP address, or empty.
	Listen string
	// Advertise is the host name that other hosts reach this one by. The default is its own name.
	Advertise string
	// CertificateFile and KeyFile replace the certificate that is otherwise made at each start.
	CertificateFile, KeyFile string
	// Front, if set, is called once the store can be read, and before any call is answered.
	Front Front
}

// transport is the listeners of one service.
type transport struct {
	*guard
	endpoint owner.Endpoint
	socket   *scratch.Socket
	servers  []*grpc.Server
}

func listen(network Network, service api.JournalServiceServer) (*transport, error) {
	socket, err := scratch.Listen()
	if err != nil {
		return nil, err
	}
	t := &transport{socket: socket, endpoint: owner.Endpoint{Socket: socket.Path(), Token: rand.Text()}}
	t.guard = newGuard(t.endpoint.Token)
	t.serve(socket, service)
	if err = t.listenDirectly(service); err == nil && network.Listen != "" {
		err = t.listenOnTCP(network, service)
	}
	if err != nil {
		return nil, errors.Join(err, t.stop())
	}
	return t, nil
}

func (t *transport) listenDirectly(service api.JournalServiceServer) error {
	listener, err := scratch.ListenAt(wire.DirectSocket(t.endpoint.Socket))
	if err != nil {
		return err
	}
	context.AfterFunc(t.closing, func() { _ = listener.Close() })
	go (&directServer{guard: t.guard, service: service}).serve(paced(listener))
	return nil
}

func (t *transport) listenOnTCP(network Network, service api.JournalServiceServer) error {
	listener, err := net.Listen("tcp", network.Listen)
	if err != nil {
		return fault.Invalid.Errorf("--listen: %w", err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	host, port, _ := net.SplitHostPort(bound.String())
	if network.Advertise != "" {
		host = network.Advertise
	} else if bound.IP.IsUnspecified() {
		host, err = os.Hostname()
	}
	t.endpoint.Address = net.JoinHostPort(host, port)
	if err == nil && bound.IP.IsLoopback() && network.CertificateFile == "" && network.Advertise == "" {
		t.serve(listener, service)
		return nil
	}
	certificate, certificateErr := loadCertificate(network)
	if err = errors.Join(err, certificateErr); err != nil {
		return errors.Join(err, listener.Close())
	}
	t.endpoint.Certificate = encodeCertificate(certificate)
	t.serve(listener, service, grpc.Creds(credentials.NewServerTLSFromCert(certificate)))
	return nil
}

func (t *transport) serve(listener net.Listener, service api.JournalServiceServer, options ...grpc.ServerOption) {
	options = append(append(options, wire.ServerOptions()...), t.serverOptions()...)
	server := grpc.NewServer(append(options, grpc.MaxConcurrentStreams(maxStreamsPerConnection), grpc.WaitForHandlers(true))...)
	api.RegisterJournalServiceServer(server, service)
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	reflection.Register(server)
	t.servers = append(t.servers, server)
	go func() { _ = server.Serve(paced(listener)) }() // it ends with stop
}

func (t *transport) stop() error {
	t.drain()
	for _, server := range t.servers {
		force := time.AfterFunc(stopGrace, server.Stop)
		server.GracefulStop()
		force.Stop()
	}
	return t.socket.Remove()
}
