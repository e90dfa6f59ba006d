package server

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// greetDirectly returns a connection to the direct socket, and the answer to its token: io.EOF if it is accepted.
func (s *served) greetDirectly(token string) (net.Conn, *wire.Pipe, error) {
	conn, err := net.Dial("unix", wire.DirectSocket(s.Record().Socket))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	pipe := wire.NewPipe(conn)
	require.NoError(s.t, pipe.WriteText(wire.TokenFrame, token))
	require.NoError(s.t, pipe.Flush())
	return conn, pipe, pipe.ReadMessage(nil)
}

func TestTheDirectSocketNeedsTheToken(t *testing.T) {
	s, other := serve(t, Network{}), serve(t, Network{})
	right := s.Record().Token
	for _, wrong := range []string{"", right[:len(right)-1], right + "A", "Bearer " + right, other.Record().Token} {
		_, pipe, err := s.greetDirectly(wrong)
		assert.ErrorIs(t, err, fault.Denied, "%q", wrong)
		_, _, _ = pipe.WriteText(wire.MethodFrame, api.JournalService_Write_FullMethodName), pipe.WriteMessage(writeOf([]byte{1}, putKey("k"))), pipe.Flush()
		assert.ErrorIs(t, pipe.ReadMessage(&api.WriteResponse{}), fault.Unavailable)
	}
	s.requireUnchanged()
}

func TestBadFramesOnTheDirectSocketAreRefusedAndChangeNothing(t *testing.T) {
	s := serve(t, Network{})
	frame := func(kind, headSize, dataSize uint32, rest string) string {
		header, err := binary.Append(nil, binary.LittleEndian, []uint32{kind, headSize, dataSize})
		require.NoError(t, err)
		return string(header) + rest
	}
	call := func(method string) string { return frame(wire.MethodFrame, uint32(len(method)), 0, method) }
	write := call(api.JournalService_Write_FullMethodName)
	for name, c := range map[string]struct {
		sent string
		kind fault.Kind
	}{
		"a message with no call":  {frame(wire.MessageFrame, 0, 0, ""), fault.Invalid},
		"a long name":             {frame(wire.MethodFrame, 1<<20, 0, ""), fault.Invalid},
		"a call for gRPC":         {call(api.JournalService_Detach_FullMethodName), fault.Unsupported},
		"a call with no request":  {write + frame(wire.EndFrame, 0, 0, ""), fault.Invalid},
		"an unknown kind":         {write + frame(9, 0, 0, ""), fault.Invalid},
		"a message past the size": {write + frame(wire.MessageFrame, 1, wire.MaxMessage, ""), fault.Invalid},
		"sizes that overflow":     {write + frame(wire.MessageFrame, 1<<31, 1<<31, ""), fault.Invalid},
		"a head that is not one":  {write + frame(wire.MessageFrame, 1, 0, "\xff"), fault.Invalid},
		"data where none belongs": {call(api.JournalService_Describe_FullMethodName) + frame(wire.MessageFrame, 0, 1, "x"), fault.Invalid},
	} {
		conn, pipe, err := s.greetDirectly(s.Record().Token)
		require.ErrorIs(t, err, io.EOF)
		_, err = io.WriteString(conn, c.sent)
		require.NoError(t, err)
		assert.ErrorIs(t, pipe.ReadMessage(&api.WriteResponse{}), c.kind, name)
	}
	s.requireUnchanged()
}

func TestCallsPastTheDirectSocketsLimitGoThroughGRPC(t *testing.T) {
	s := serve(t, Network{})
	for range maxDirect {
		_, _, err := s.greetDirectly(s.Record().Token)
		require.ErrorIs(t, err, io.EOF)
	}
	_, _, err := s.greetDirectly(s.Record().Token)
	require.ErrorIs(t, err, fault.Invalid)
	require.NoError(t, s.write(writeOf([]byte{1}, putKey("k"))))
}

func TestCellsTravelWithoutGRPCOnTheOwnersHost(t *testing.T) {
	s := serve(t, Network{})
	require.NoError(t, os.Remove(s.Record().Socket)) // before gRPC has connected
	value := make([]byte, 3*wire.FrameSize)
	value[len(value)-1] = 7
	require.NoError(t, s.write(writeOf(value, putKey("k"))))

	// One that is given up halfway must not leave its responses to the next.
	ctx, cancel := context.WithCancel(t.Context())
	stream, err := s.Get(ctx, &api.GetRequest{Key: "k"})
	require.NoError(t, err)
	_, err = stream.Recv()
	require.NoError(t, err)
	cancel()

	stream, err = s.Get(t.Context(), &api.GetRequest{Key: "k", Offset: -1})
	require.NoError(t, err)
	last, err := stream.Recv()
	require.NoError(t, err)
	require.Equal(t, []byte{7}, last.Data)
	require.NoError(t, drain(stream, nil))
}
