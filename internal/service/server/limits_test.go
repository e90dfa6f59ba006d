package server

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/zarr"
)

func arrayWithShape(shape, chunks string) *api.WriteRequest {
	return writeOf(nil, putDocument("new/.zarray", fmt.Appendf(nil,
		`{"zarr_format":2,"shape":[%s],"chunks":[%s],"dtype":"|u1","compressor":null,"filters":null,"fill_value":0,"order":"C"}`, shape, chunks)))
}

func groupWithAttribute(value string) *api.WriteRequest {
	return writeOf(nil, putDocument("new/zarr.json", []byte(`{"zarr_format":3,"node_type":"group","attributes":{"a":`+value+`}}`)))
}

func TestInputPastALimitIsRefusedAndChangesNothing(t *testing.T) {
	s := serve(t, Network{})
	require.NoError(t, s.write(createArray(t, "vast", bytesArray(1<<60, 1))))
	require.NoError(t, s.compact())
	ones := func(count int) string { return strings.Repeat("1,", count-1) + "1" }
	keyed, job := writeOf([]byte{1}, putKey("k")), writeOf(nil)
	keyed.Key, job.Control = strings.Repeat("k", 1025), &api.WriteRequest_BeginJob{BeginJob: strings.Repeat("j", 256)}

	for limit, request := range map[string]*api.WriteRequest{
		"axes":                   arrayWithShape(ones(zarr.MaxDimensions+1), ones(zarr.MaxDimensions+1)),
		"length of an axis":      arrayWithShape("4611686018427387905", "1"),
		"size of metadata":       groupWithAttribute(`"` + strings.Repeat("x", zarr.MaxDocumentSize) + `"`),
		"depth of metadata":      groupWithAttribute(strings.Repeat("[", 100_000) + strings.Repeat("]", 100_000)),
		"length of a key":        writeOf([]byte{1}, putKey(strings.Repeat("k/", 512)+"k")),
		"length of a name":       writeOf([]byte{1}, putKey(strings.Repeat("k", 256))),
		"length of a write key":  keyed,
		"length of a job's name": job,
		"ops in a message":       writeOf(nil, slices.Repeat([]*api.Op{{}}, 1<<20+1)...),
		"chunks in a message":    writeOf([]byte{1}, putCells("vast", box([]int64{0}, []int64{1 << 59}), true)),
	} {
		assert.ErrorIs(t, s.write(request), fault.Invalid, limit)
	}
	s.requireUnchanged()
	assert.NoError(t, s.write(arrayWithShape(ones(zarr.MaxDimensions), ones(zarr.MaxDimensions))))
	assert.NoError(t, s.compact())
}

// A write that was acknowledged and cannot be stored would stop every compaction.
func TestAChunkWhoseKeyIsTooLongIsRefused(t *testing.T) {
	s, deep := serve(t, Network{}), strings.Repeat(strings.Repeat("p", 200)+"/", 5)+"deep"
	err := s.write(createArray(t, deep, bytesArray(1<<60, 1)))
	if err == nil {
		err = s.write(writeOf([]byte{1}, putCells(deep, box([]int64{1<<60 - 1}, []int64{1}), false)))
	}
	assert.ErrorIs(t, err, fault.Invalid)
	assert.NoError(t, s.compact())
}

func TestAnOversizedMessageIsRefusedByItsHeader(t *testing.T) {
	s := serve(t, Network{})
	conn, err := net.Dial("unix", s.Record().Socket)
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Write([]byte(http2.ClientPreface))
	require.NoError(t, err)
	var headers strings.Builder
	encoder := hpack.NewEncoder(&headers)
	for field := range slices.Chunk([]string{
		":method", "POST", ":scheme", "http", ":authority", "localhost", ":path", api.JournalService_Write_FullMethodName,
		"content-type", "application/grpc", "authorization", "Bearer " + s.Record().Token,
	}, 2) {
		require.NoError(t, encoder.WriteField(hpack.HeaderField{Name: field[0], Value: field[1]}))
	}
	framer := http2.NewFramer(conn, conn)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	require.NoError(t, framer.WriteSettings())
	require.NoError(t, framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: []byte(headers.String()), EndHeaders: true}))
	require.NoError(t, framer.WriteData(1, false, binary.BigEndian.AppendUint32([]byte{0}, wire.MaxMessage+1)))
	for {
		frame, err := framer.ReadFrame()
		require.NoError(t, err)
		if answer, ok := frame.(*http2.MetaHeadersFrame); ok {
			assert.Contains(t, fmt.Sprint(answer.Fields), fmt.Sprint(wire.MaxMessage))
			break
		}
	}
	s.requireUnchanged()
}

func TestCallsPastTheLimitAreRefusedUntilOthersEnd(t *testing.T) {
	s := serve(t, Network{})
	idle, hangUp := context.WithCancel(t.Context())
	defer hangUp()
	for range maxCalls / maxStreamsPerConnection {
		service := api.NewJournalServiceClient(s.dial().ClientConn)
		for range maxStreamsPerConnection {
			_, err := service.WriteStream(idle)
			require.NoError(t, err)
		}
	}
	open := func(count int) func() bool {
		return func() bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			return s.calls == count
		}
	}
	require.Eventually(t, open(maxCalls), hung, poll)
	err := s.write(writeOf([]byte{1}, putKey("k")))
	require.ErrorIs(t, err, fault.Invalid)
	require.ErrorContains(t, err, "limit")
	hangUp()
	require.Eventually(t, open(0), hung, poll)
	s.requireUnchanged()
}

func TestAWritePastTheMemoryInFlightIsToldToComeAgain(t *testing.T) {
	s, busy := serve(t, Network{}), &service{ready: make(chan struct{})}
	busy.open(s.engine.History(), s.engine)
	second, err := listen(Network{}, busy)
	require.NoError(t, err)
	defer func() { require.NoError(t, second.stop()) }()
	record := *s.Record()
	record.Endpoint = second.endpoint
	conn, err := wire.Dial(&record)
	require.NoError(t, err)
	defer conn.Close()
	crowded := &served{t: t, JournalServiceClient: api.NewJournalServiceClient(conn)}

	request := writeOf([]byte{1}, putKey("k"))
	busy.inFlight.Add(maxInFlight)
	require.ErrorIs(t, crowded.write(request), fault.Unavailable)
	s.requireUnchanged()
	busy.inFlight.Add(-maxInFlight)
	require.NoError(t, crowded.write(request))
	require.Zero(t, busy.inFlight.Load())
}
