package server

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/wire"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

const (
	anyPort     = "127.0.0.1:0"
	helloMethod = api.JournalService_Hello_FullMethodName
)

// callCode makes a call with an empty message, as any gRPC library would.
func callCode(t *testing.T, target string, security credentials.TransportCredentials, method string, authorization ...string) codes.Code {
	conn, err := grpc.NewClient(target, grpc.WithTransportCredentials(security), grpc.WithNoProxy())
	require.NoError(t, err)
	defer conn.Close()
	ctx := metadata.NewOutgoingContext(t.Context(), metadata.MD{"authorization": authorization})
	stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
	if err == nil {
		_ = errors.Join(stream.SendMsg(&emptypb.Empty{}), stream.CloseSend()) // the receive says how it went
		err = stream.RecvMsg(&emptypb.Empty{})
	}
	if errors.Is(err, io.EOF) {
		return codes.OK
	}
	return status.Code(err)
}

func TestEveryCallNeedsTheToken(t *testing.T) {
	s, other := serve(t, Network{Listen: anyPort}), serve(t, Network{})
	right, plain := "Bearer "+s.Record().Token, insecure.NewCredentials()
	var methods []string
	for service, info := range s.servers[0].GetServiceInfo() {
		for _, method := range info.Methods {
			methods = append(methods, "/"+service+"/"+method.Name)
		}
	}
	public := []string{helloMethod, "/grpc.health.v1.Health/Check", "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"}
	require.Subset(t, methods, public)

	for _, target := range []string{"unix:" + s.Record().Socket, s.Record().Address} {
		for _, method := range methods {
			for _, wrong := range [][]string{nil, {"Bearer "}, {right[:len(right)-1]}, {right + "A"}, {s.Record().Token}, {"Bearer " + other.Record().Token}} {
				assert.Equal(t, codes.Unauthenticated, callCode(t, target, plain, method, wrong...), "%s on %s with %q", method, target, wrong)
			}
		}
		for _, method := range public {
			assert.NotEqual(t, codes.Unauthenticated, callCode(t, target, plain, method, right), method)
		}
	}
	s.requireUnchanged()
}

func trusting(t *testing.T, certificate string) credentials.TransportCredentials {
	roots := x509.NewCertPool()
	require.True(t, roots.AppendCertsFromPEM([]byte(certificate)))
	return credentials.NewTLS(&tls.Config{RootCAs: roots, ServerName: "journald"})
}

func TestBeyondTheHostThereIsOnlyTLS(t *testing.T) {
	own, err := loadCertificate(Network{})
	require.NoError(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(own.PrivateKey)
	require.NoError(t, err)
	certificateFile, keyFile := filepath.Join(t.TempDir(), "certificate.pem"), filepath.Join(t.TempDir(), "key.pem")
	require.NoError(t, os.WriteFile(certificateFile, []byte(encodeCertificate(own)), 0o600))
	require.NoError(t, os.WriteFile(keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))

	generated := serve(t, Network{Listen: anyPort, Advertise: "127.0.0.1"})
	given := serve(t, Network{Listen: anyPort, CertificateFile: certificateFile, KeyFile: keyFile})
	require.Equal(t, encodeCertificate(own), given.Record().Certificate)
	for s, other := range map[*served]*served{generated: given, given: generated} {
		record, token := *s.Record(), "Bearer "+s.Record().Token
		assert.Equal(t, codes.OK, callCode(t, record.Address, trusting(t, record.Certificate), helloMethod, token))
		assert.Equal(t, codes.Unauthenticated, callCode(t, record.Address, trusting(t, record.Certificate), helloMethod))
		assert.Equal(t, codes.Unavailable, callCode(t, record.Address, insecure.NewCredentials(), helloMethod, token))

		record.Socket = "" // as another host sees it
		conn, _, err := wire.Greet(t.Context(), &record)
		require.NoError(t, err)
		require.NoError(t, conn.Close())
		record.Certificate = other.Record().Certificate
		_, _, err = wire.Greet(t.Context(), &record)
		assert.ErrorContains(t, err, "certificate")
	}

	_, err = listen(Network{Listen: anyPort, CertificateFile: keyFile, KeyFile: keyFile}, &service{})
	assert.ErrorIs(t, err, fault.Invalid)
}

func TestNoPathOrKeyLeavesTheStore(t *testing.T) {
	s, ctx := serve(t, Network{}), t.Context()
	require.NoError(t, s.write(createArray(t, "u", bytesArray(4, 4))))
	require.NoError(t, s.compact())
	folder := filepath.Dir(s.path)
	outside := filepath.Join(folder, "outside")
	require.NoError(t, os.WriteFile(outside, []byte("not the store's"), 0o600))
	list := func() (names []string) {
		require.NoError(t, filepath.WalkDir(folder, func(name string, _ fs.DirEntry, err error) error {
			if !strings.Contains(name, "/owner/") { // the heartbeat comes and goes
				names = append(names, name)
				return err
			}
			return nil
		}))
		return names
	}
	before := list()

	for _, path := range []string{
		"..", "../outside", "u/../../outside", outside, "./u", "u//c", `..\outside`, "u\x00", "../data.zarr.journal/format", "u/..",
	} {
		array := &api.ArrayRef{Path: path}
		for _, request := range []*api.WriteRequest{
			writeOf([]byte{1}, putKey(path)),
			writeOf(nil, putDocument(path+"/zarr.json", groupDocument)),
			writeOf([]byte{1}, putCells(path, box([]int64{0}, []int64{1}), false)),
			writeOf(make([]byte, 4), &api.Op{Kind: &api.Op_PutChunk{PutChunk: &api.PutChunk{Array: &api.ArrayRef{Path: "u"}, Key: path}}}),
			writeOf(nil, &api.Op{Kind: &api.Op_DeleteKey{DeleteKey: &api.DeleteKey{Key: path}}}),
			writeOf(nil, &api.Op{Kind: &api.Op_DeleteNode{DeleteNode: &api.DeleteNode{Path: path}}}),
		} {
			assertRefused(t, s.write(request), request)
		}
		_, err := s.Describe(ctx, &api.DescribeRequest{Path: path})
		assertRefused(t, wire.Error(err), "Describe "+path)
		assertRefused(t, drain(s.Tag(ctx, &api.TagRequest{Name: path, Version: "latest"})), "Tag "+path)
		_, err = s.Hello(ctx, &api.HelloRequest{Version: path})
		assertRefused(t, wire.Error(err), "Hello "+path)
		assertRefused(t, drain(s.Get(ctx, &api.GetRequest{Key: path})), "Get "+path)
		assertRefused(t, drain(s.List(ctx, &api.ListRequest{Prefix: path + "/"})), "List "+path)
		assertRefused(t, drain(s.Read(ctx, &api.ReadRequest{Array: array})), "Read "+path)
		assertRefused(t, drain(s.Missing(ctx, &api.MissingRequest{Array: array})), "Missing "+path)
	}
	s.requireUnchanged()
	require.NoError(t, s.compact())
	assert.Equal(t, before, list())
}

func assertRefused(t *testing.T, err error, what any) {
	t.Helper()
	assert.True(t, errors.Is(err, fault.Invalid) || errors.Is(err, fault.NotFound), "%v: %v", what, err)
}
