package wire

import (
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"
)

const (
	// A stream's window is what a slow receiver buffers beyond the message that it is reading.
	streamWindow     = FrameSize
	connectionWindow = 64 << 20
	// gRPC reads and writes 16 KiB frames; this many bytes share a system call.
	socketBuffer = 256 << 10

	// pingAfter is the least that gRPC allows a client.
	pingAfter   = 10 * time.Second
	pingTimeout = 10 * time.Second
)

// ServerOptions returns journald's side of the transport's settings, without credentials.
func ServerOptions() []grpc.ServerOption {
	return []grpc.ServerOption{
		grpc.ForceServerCodecV2(Codec{}),
		grpc.MaxRecvMsgSize(MaxMessage),
		grpc.MaxSendMsgSize(MaxMessage),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(connectionWindow),
		grpc.ReadBufferSize(socketBuffer),
		grpc.WriteBufferSize(socketBuffer),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
		// A client that vanished holds half a write and keeps a lingering journald alive.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: time.Minute}),
	}
}
