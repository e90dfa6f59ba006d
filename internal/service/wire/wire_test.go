package wire_test

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"math/big"
	"net"
	"os"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

func TestErrorsKeepKindAndMessage(t *testing.T) {
	for _, kind := range []fault.Kind{fault.Canceled, fault.OutcomeUnknown, fault.Conflict, fault.Unavailable, fault.Damaged} {
		sent := fmt.Errorf("outer: %w", kind.Errorf("100%% \xff"))
		for _, got := range []error{wire.Error(wire.Status(sent)), api.OutcomeOf(sent).Err()} {
			assert.Equal(t, kind, fault.KindOf(got))
			assert.EqualError(t, got, "outer: 100% \uFFFD")
		}
	}
	assert.NoError(t, wire.Error(wire.Status(nil)))
	assert.NoError(t, api.OutcomeOf(nil).Err())
	assert.Equal(t, io.EOF, wire.Error(io.EOF))
}

func TestDataIsLentNotCopied(t *testing.T) {
	sent, returned := &api.ReadResponse{Count: []int64{3}, Data: bytes.Repeat([]byte("abc"), 1000)}, 0
	encoded, err := wire.Codec{}.Marshal(wire.Loan{Message: sent, Returned: func() { returned++ }})
	require.NoError(t, err)
	assert.Same(t, &sent.Data[0], &encoded[len(encoded)-1].ReadOnlyData()[0])
	var got api.ReadResponse
	require.NoError(t, proto.Unmarshal(encoded.Materialize(), &got))
	assert.True(t, proto.Equal(sent, &got))
	assert.Zero(t, returned)
	encoded.Free()
	assert.Equal(t, 1, returned)
}

func FuzzDecodingAgreesWithProtobuf(f *testing.F) {
	whole, err := proto.Marshal(&api.WriteRequest{Counter: 300, Job: 7, Ops: []*api.Op{{DataSize: 4}}, Data: []byte("data")})
	require.NoError(f, err)
	other := protowire.AppendBytes(protowire.AppendTag(nil, 15, protowire.BytesType), []byte("other"))
	group := protowire.AppendGroup(protowire.AppendTag(nil, 20, protowire.StartGroupType), 20, other)
	number := protowire.AppendFixed32(protowire.AppendTag(nil, 15, protowire.Fixed32Type), 1)
	for _, seed := range [][]byte{nil, whole, slices.Concat(other, whole), slices.Concat(whole, group, number), whole[:len(whole)-1], group[:len(group)-2]} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, encoded []byte) {
		var pieces mem.BufferSlice
		for piece := range slices.Chunk(encoded, 3) {
			pieces = append(pieces, mem.SliceBuffer(piece))
		}
		var want, got api.WriteRequest
		if err := (wire.Codec{}).Unmarshal(pieces, &got); proto.Unmarshal(encoded, &want) != nil {
			require.Error(t, err)
		} else {
			require.NoError(t, err)
			want.ProtoReflect().SetUnknown(nil) // their lengths may be spelled more briefly
			got.ProtoReflect().SetUnknown(nil)
			require.True(t, proto.Equal(&want, &got))
		}
	})
}

type tokenEcho struct {
	api.UnimplementedJournalServiceServer
	journal uint64
}

func (e tokenEcho) Hello(ctx context.Context, _ *api.HelloRequest) (*api.HelloResponse, error) {
	return &api.HelloResponse{Mark: []byte(metadata.ValueFromIncomingContext(ctx, "authorization")[0]), Journal: e.journal}, nil
}

func TestAnOwnerOfTheFirstReleaseIsRefused(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(wire.ServerOptions()...)
	api.RegisterJournalServiceServer(server, tokenEcho{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	host, err := os.Hostname()
	require.NoError(t, err)
	record := &owner.Record{Host: host, Endpoint: owner.Endpoint{Port: owner.Port{Address: listener.Addr().String()}, Token: "secret"}}
	_, _, err = wire.Greet(t.Context(), record)
	require.ErrorIs(t, err, fault.Unsupported)
	assert.ErrorContains(t, err, "stop it")
}

func newCertificate(t *testing.T) (tls.Certificate, string) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{SerialNumber: big.NewInt(1), DNSNames: []string{"journald"}}
	der, err := x509.CreateCertificate(nil, template, template, public, private)
	require.NoError(t, err)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}))
}

func TestOnlyThePinnedCertificateGetsTheToken(t *testing.T) {
	certificate, pinned := newCertificate(t)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	server := grpc.NewServer(append(wire.ServerOptions(), grpc.Creds(credentials.NewServerTLSFromCert(&certificate)))...)
	api.RegisterJournalServiceServer(server, tokenEcho{journal: 1})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	host, err := os.Hostname()
	require.NoError(t, err)
	record := &owner.Record{Host: host, Endpoint: owner.Endpoint{Port: owner.Port{Address: listener.Addr().String(), Certificate: pinned}, Token: "secret"}}
	conn, hello, err := wire.Greet(t.Context(), record)
	require.NoError(t, err)
	assert.Equal(t, "Bearer secret", string(hello.Mark))
	require.NoError(t, conn.Close())

	_, record.Certificate = newCertificate(t)
	_, _, err = wire.Greet(t.Context(), record)
	assert.ErrorContains(t, err, "certificate is not the one")
}

func TestAnotherHostIsReachedOnlyOverTLS(t *testing.T) {
	_, pinned := newCertificate(t)
	for _, endpoint := range []owner.Endpoint{
		{Socket: t.TempDir()}, {Port: owner.Port{Address: "127.0.0.1:1", Certificate: pinned}}, {Port: owner.Port{Address: "elsewhere.invalid:1"}},
	} {
		_, err := wire.RouteTo(&owner.Record{Host: "elsewhere.invalid", Endpoint: endpoint})
		assert.ErrorIs(t, err, fault.Unavailable)
		reason, _ := fault.ReasonOf(err)
		assert.Equal(t, fault.OwnerKeepsToItsHost, reason)
	}
	route, err := wire.RouteTo(&owner.Record{Host: "elsewhere.invalid", Endpoint: owner.Endpoint{Port: owner.Port{Address: "elsewhere.invalid:1", Certificate: pinned}}})
	require.NoError(t, err)
	assert.Equal(t, []string{"elsewhere.invalid:1", "journald"}, []string{route.Target(), route.ServerName()})
}
