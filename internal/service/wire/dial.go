package wire

import (
	"cmp"
	"context"
	"errors"
	"net"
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

// Conn is a connection to one owner.
type Conn struct {
	*grpc.ClientConn
	Record *owner.Record
	Route  Route
	// Hello is the answer to the first call, unless the connection came from [Dial].
	Hello *api.HelloResponse

	open   context.Context
	hangUp context.CancelFunc
	direct *direct // nil on another host
}

// Close closes the socket at once, even if the owner has stopped reading it.
func (c *Conn) Close() error {
	c.hangUp()
	return c.ClientConn.Close()
}

// Dial returns a connection that is made at its first call, and sends the owner's token with each.
func Dial(record *owner.Record) (*Conn, error) {
	route, err := RouteTo(record)
	if err != nil {
		return nil, err
	}
	return dial(record, route)
}

func dial(record *owner.Record, route Route) (_ *Conn, err error) {
	conn := &Conn{Record: record, Route: route}
	conn.open, conn.hangUp = context.WithCancel(context.Background())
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
		conn.hangUp()
		return nil, err
	}
	return conn, nil
}

// Greet dials an owner and says Hello, as one who is only passing.
func Greet(ctx context.Context, record *owner.Record) (*Conn, *api.HelloResponse, error) {
	conn, err := greet(ctx, record, nil)
	if err != nil {
		return nil, nil, err
	}
	return conn, conn.Hello, nil
}

func greet(ctx context.Context, record *owner.Record, hello *api.HelloRequest) (*Conn, error) {
	route, err := workingRoute(ctx, record)
	if err != nil {
		return nil, err
	}
	conn, err := dial(record, route)
	if err != nil {
		return nil, err
	}
	conn.Hello, err = api.NewJournalServiceClient(conn).Hello(ctx, cmp.Or(hello, &api.HelloRequest{Passing: true}))
	if err == nil && conn.Hello.Journal != 0 {
		return conn, nil
	}
	_ = conn.Close()
	if err == nil { // It would ignore the fields that it does not know, such as a job's base.
		return nil, fault.Unsupported.Errorf("%s runs the journal of %s with zarrjournal 0.1.0: stop it, and try again. Its waiting writes are kept", record, record.Store)
	}
	if err = Error(err); errors.Is(err, fault.Unavailable) {
		err = fault.Unavailable.Errorf("%s runs the journal of %s, but does not answer: %w", record, record.Store, err)
	}
	return nil, err
}

func (r Route) credentials() credentials.TransportCredentials {
	if r.Certificate == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(r.pinned())
}

type bearer string

func (token bearer) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return map[string]string{"authorization": "Bearer " + string(token)}, nil
}

// RequireTransportSecurity leaves it to RouteTo, which allows plain text only within a host.
func (bearer) RequireTransportSecurity() bool { return false }
