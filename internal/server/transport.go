package server

import (
	"crypto/rand"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/reflection"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const (
	maxStreamsPerConnection = 1024
	// maxSocketPath is what macOS allows; Linux allows 107.
	maxSocketPath = 103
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
	servers  []*grpc.Server
}

func listen(network Network, service api.JournalServiceServer) (*transport, error) {
	t := &transport{endpoint: owner.Endpoint{Token: rand.Text()}}
	t.guard = newGuard(t.endpoint.Token)
	local, err := t.listenOnSocket()
	if err != nil {
		return nil, err
	}
	t.serve(local, service)
	if network.Listen != "" {
		if err := t.listenOnTCP(network, service); err != nil {
			return nil, errors.Join(err, t.stop())
		}
	}
	return t, nil
}

// listenOnSocket uses a folder of its own, so that nobody else can take the name while a record has it.
// Anybody may connect: the token decides.
func (t *transport) listenOnSocket() (net.Listener, error) {
	parent := os.TempDir()
	if !filepath.IsAbs(parent) || len(parent)+len("/zarrjournal-4294967295/socket") > maxSocketPath {
		parent = "/tmp"
	}
	folder, err := os.MkdirTemp(parent, "zarrjournal-")
	if err != nil {
		return nil, err
	}
	t.endpoint.Socket = filepath.Join(folder, "socket")
	listener, err := net.Listen("unix", t.endpoint.Socket)
	if err == nil {
		if err = errors.Join(os.Chmod(t.endpoint.Socket, 0o666), os.Chmod(folder, 0o711)); err == nil {
			return listener, nil
		}
		_ = listener.Close()
	}
	return nil, errors.Join(err, os.RemoveAll(folder))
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
	return os.RemoveAll(filepath.Dir(t.endpoint.Socket))
}
