package faults_test

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const (
	mebibyte   = 1 << 20
	logLimit   = 8 * mebibyte
	limitedLog = "--max-journal-size=8MiB"
	// busyLength is half a MiB of cells.
	busyLength = mebibyte / 8
)

// diskUse may run while files come and go.
func diskUse(t *testing.T, folder string) (size int64) {
	for _, name := range files(t, folder) {
		if info, err := os.Stat(name); err == nil {
			size += info.Size()
		}
	}
	return size
}

// keepBusy writes several times the log's limit to "busy", and returns its cells and the log's greatest size.
func (s *site) keepBusy() (cells []int32, peak int64) {
	store := s.connect()
	for value := range int32(80) {
		cells = slices.Repeat([]int32{value}, busyLength)
		require.NoError(s.t, writeIn(s.t.Context(), store, "busy", 0, cells), "write %d", value)
		peak = max(peak, diskUse(s.t, s.journal("log")))
	}
	return cells, peak
}

func newLimitedSite(t *testing.T) (*site, *process) {
	s := newSite(t)
	journald := s.serve(limitedLog)
	spec := layout(busyLength, busyLength)
	spec.Compressor = "zstd"
	s.do(create("busy", spec), create("u", layout(4, 4)))
	return s, journald
}

func TestTheLogKeepsToItsLimit(t *testing.T) {
	t.Parallel()
	s, _ := newLimitedSite(t)
	var others errgroup.Group
	for range 3 {
		store := s.connect()
		others.Go(func() (err error) {
			for i := 0; i < 40 && err == nil; i++ {
				err = writeIn(t.Context(), store, "busy", 0, make([]int32, busyLength))
			}
			return err
		})
	}
	_, peak := s.keepBusy()
	require.NoError(t, others.Wait())
	require.LessOrEqual(t, peak, int64(logLimit+2*mebibyte), "more than the limit and a message from each writer")

	s.do(create("large", layout(logLimit/2, busyLength)))
	err := s.try(write("large", 0, sequence(1, logLimit/2)...))
	require.ErrorIs(t, err, fault.NoSpace)
	require.ErrorContains(t, err, "--max-journal-size")
	cells, _ := s.keepBusy()
	s.endsWith(contents{"busy": cells, "u": make([]int32, 4), "large": make([]int32, logLimit/2)})
}

// stalls each leave a client in the middle of something, for good.
var stalls = map[string]func(*site, api.JournalServiceClient){
	"half a write": func(s *site, service api.JournalServiceClient) {
		// What others wrote lies in the log beside it.
		for range 15 {
			s.do(write("busy", 0, make([]int32, busyLength)...))
		}
		before, err := service.Status(s.t.Context(), &api.StatusRequest{})
		require.NoError(s.t, err)
		stream, err := service.WriteStream(s.t.Context())
		require.NoError(s.t, err)
		half := frame("u", 0, -1, -1)
		half.More = true
		require.NoError(s.t, stream.Send(half))
		await(s.t, "the frame", func() bool {
			now, err := service.Status(s.t.Context(), &api.StatusRequest{})
			return err == nil && now.LogBytes != before.LogBytes
		})
	},
	"an open job": func(s *site, _ api.JournalServiceClient) {
		for range 15 {
			s.do(write("busy", 0, make([]int32, busyLength)...))
		}
		job, err := s.connect().Job(s.t.Context(), "forgotten")
		require.NoError(s.t, err)
		require.NoError(s.t, writeIn(s.t.Context(), job, "u", 0, []int32{-1}))
	},
	"a read that is never received": func(s *site, service api.JournalServiceClient) {
		whole := slices.Repeat([]*api.Selection{selection(0, busyLength)}, 200)
		stream, err := service.Read(s.t.Context(), &api.ReadRequest{Array: &api.ArrayRef{Path: "busy"}, Selections: whole})
		require.NoError(s.t, err)
		_, err = stream.Recv()
		require.NoError(s.t, err)
	},
	"answers that are never received": func(s *site, service api.JournalServiceClient) {
		stream, err := service.WriteStream(s.t.Context())
		require.NoError(s.t, err)
		// Each refusal quotes the path, so these fill the stream's window.
		request := frame(string(slices.Repeat([]byte("long name/"), 100))+"u", 0, 1)
		var sent atomic.Uint64
		go func() {
			// journald stops taking them, and then so may Send.
			for ; request.Counter < 5000 && stream.Send(request) == nil; request.Counter++ {
				sent.Add(1)
			}
		}()
		last := uint64(0)
		await(s.t, "the stream to fill", func() bool {
			before := last
			last = sent.Load()
			return last > 1000 && last == before
		})
	},
}

func TestAStalledClientHoldsUpNobody(t *testing.T) {
	t.Parallel()
	onEachSocket(t, stallInEachWay)
}

func stallInEachWay(t *testing.T, closeOther func(*site)) {
	for name, stall := range stalls {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, journald := newLimitedSite(t)
			closeOther(s)
			stall(s, s.dial())
			cells, peak := s.keepBusy()
			require.LessOrEqual(t, peak, int64(2*logLimit), "the log's files, with what the stalled client still needs")
			s.do(write("u", 2, 5))

			journald.Signal(syscall.SIGTERM)
			journald.succeeds()
			want := contents{"busy": cells, "u": {0, 0, 5, 0}}
			requireContents(t, want, s.plainView(), "the plain view after a clean exit")
			s.endsWith(want)
		})
	}
}

// beginWrite starts a call on the direct socket.
func (s *site) beginWrite() (net.Conn, *wire.Pipe) {
	record := s.owner()
	conn, err := new(net.Dialer).DialContext(s.t.Context(), "unix", wire.DirectSocket(record.Socket))
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = conn.Close() })
	pipe := wire.NewPipe(conn)
	require.NoError(s.t, errors.Join(conn.SetDeadline(time.Now().Add(patience)), pipe.WriteText(wire.TokenFrame, record.Token),
		pipe.WriteText(wire.MethodFrame, api.JournalService_Write_FullMethodName), pipe.Flush()))
	require.ErrorIs(s.t, pipe.ReadMessage(nil), io.EOF, "the answer to the token")
	return conn, pipe
}

func TestClientsThatStallInLargeMessagesLeaveRoomForOthers(t *testing.T) {
	t.Parallel()
	const length = 4 * mebibyte
	s := newSite(t)
	s.serve()
	s.do(create("u", layout(length, length)))
	for range 4 {
		conn, _ := s.beginWrite()
		require.NoError(t, binary.Write(conn, binary.LittleEndian, []uint32{wire.MessageFrame, 0, 256 * mebibyte}))
	}
	_, pipe := s.beginWrite()
	cells, response := sequence(1, length), &api.WriteResponse{}
	require.NoError(t, errors.Join(pipe.WriteMessage(frame("u", 0, cells...)), pipe.Flush(), pipe.ReadMessage(response)))
	require.NoError(t, response.Outcome.Err())
	s.endsWith(contents{"u": cells})
}
