package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// handshakeTimeout is how long an owner may take to accept a connection. A paused one never does.
const handshakeTimeout = 3 * time.Second

const keepsToItsHost = "it listens on its own host only"

// ErrOutOfReach marks a standing owner on another host that listens nowhere that this one can reach.
// If it is alive, waiting is of no use.
var ErrOutOfReach = errors.New(keepsToItsHost)

// Route is the way from this host to an owner.
type Route struct {
	// Network is "unix" or "tcp".
	Network, Address string
	// Certificate is nil for plain text.
	Certificate *x509.Certificate
}

// RouteTo chooses an owner's Unix socket if this host has it, and else its address.
func RouteTo(record *owner.Record) (Route, error) {
	if _, err := os.Stat(record.Socket); err == nil && record.Local() {
		return Route{Network: "unix", Address: record.Socket}, nil
	}
	route := Route{Network: "tcp", Address: record.Address}
	host, _, err := net.SplitHostPort(record.Address)
	ip, _ := netip.ParseAddr(host)
	loopback := host == "localhost" || ip.IsLoopback()
	if err != nil || loopback && !record.Local() || !loopback && record.Certificate == "" {
		advice := ErrOutOfReach
		if record.Transient || record.Local() { // it will leave, or has removed its socket to do so
			advice = errors.New(keepsToItsHost)
		}
		return Route{}, fault.Because(fault.OwnerKeepsToItsHost, nil, fault.Unavailable.Errorf("%s runs the journal of %s, but cannot be reached from here: %w", record, record.Store, advice))
	}
	if record.Certificate != "" {
		block, _ := pem.Decode([]byte(record.Certificate))
		if block != nil {
			route.Certificate, err = x509.ParseCertificate(block.Bytes)
		}
		if block == nil || err != nil {
			return Route{}, fault.Unavailable.Errorf("the certificate in the owner's record of %s is damaged: restart the owner", record.Store)
		}
	}
	return route, nil
}

// Target spells the route as gRPC libraries take it.
func (r Route) Target() string {
	if r.Network == "unix" {
		return "unix:" + (&url.URL{Path: r.Address}).EscapedPath()
	}
	return r.Address
}

// ServerName returns a name in the certificate, for libraries that insist on checking one.
func (r Route) ServerName() string {
	switch {
	case len(r.Certificate.DNSNames) > 0:
		return r.Certificate.DNSNames[0]
	case len(r.Certificate.IPAddresses) > 0:
		return r.Certificate.IPAddresses[0].String()
	}
	return r.Certificate.Subject.CommonName
}

// Conn is a connection to one owner.
type Conn struct {
	*grpc.ClientConn
	open   context.Context
	cut    context.CancelFunc
	direct *direct // nil on another host
}

// Close cuts the socket at once, even if the owner has stopped reading it.
func (c *Conn) Close() error {
	c.cut()
	return c.ClientConn.Close()
}

// Dial returns a connection that is made at its first call, and sends the owner's token with each.
func Dial(record *owner.Record) (*Conn, error) {
	route, err := RouteTo(record)
	if err != nil {
		return nil, err
	}
	conn := &Conn{}
	conn.open, conn.cut = context.WithCancel(context.Background())
	if route.Network == "unix" {
		conn.direct = &direct{DirectSocket(route.Address), record.Token, conn.open, make(chan *line, idleLines)}
	}
	conn.ClientConn, err = grpc.NewClient("passthrough:///localhost",
		grpc.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) {
			socket, err := new(net.Dialer).DialContext(ctx, route.Network, route.Address)
			if err == nil {
				context.AfterFunc(conn.open, func() { _ = socket.Close() })
			}
			return socket, err
		}),
		grpc.WithTransportCredentials(route.credentials()),
		grpc.WithPerRPCCredentials(bearer(record.Token)),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(Codec{}), grpc.MaxCallRecvMsgSize(MaxMessage),
			// A session resends by its own rules, so gRPC need not keep messages for that.
			grpc.MaxRetryRPCBufferSize(0)),
		grpc.WithStaticStreamWindowSize(streamWindow),
		grpc.WithStaticConnWindowSize(connectionWindow),
		grpc.WithReadBufferSize(socketBuffer),
		grpc.WithWriteBufferSize(socketBuffer),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: pingAfter, Timeout: pingTimeout}),
		grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: handshakeTimeout}),
		// An open connection is what keeps a lingering journald alive.
		grpc.WithIdleTimeout(0),
	)
	if err != nil {
		conn.cut()
		return nil, err
	}
	return conn, nil
}

// Greet dials an owner and says Hello.
func Greet(ctx context.Context, record *owner.Record) (*Conn, *api.HelloResponse, error) {
	conn, err := Dial(record)
	if err != nil {
		return nil, nil, err
	}
	hello, err := api.NewJournalServiceClient(conn).Hello(ctx, &api.HelloRequest{})
	if err == nil {
		return conn, hello, nil
	}
	_ = conn.Close()
	if err = Error(err); errors.Is(err, fault.Unavailable) {
		err = fault.Unavailable.Errorf("%s runs the journal of %s, but does not answer: %w", record, record.Store, err)
		if !record.Local() {
			err = fault.Because(fault.OwnerUnreachable, nil, fmt.Errorf("%w (at %s)", err, record.Address))
		}
	}
	return nil, nil, err
}

func (r Route) credentials() credentials.TransportCredentials {
	if r.Certificate == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(&tls.Config{
		MinVersion: tls.VersionTLS13,
		// Names, dates and authorities say nothing here: only the very certificate will do.
		InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !bytes.Equal(state.PeerCertificates[0].Raw, r.Certificate.Raw) {
				return errors.New("the server's certificate is not the one in the owner's record")
			}
			return nil
		},
	})
}

type bearer string

func (token bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(token)}, nil
}

// RequireTransportSecurity leaves it to RouteTo, which allows plain text only within a host.
func (bearer) RequireTransportSecurity() bool { return false }
