package web

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
)

func TestTheURLFollowsTheAddress(t *testing.T) {
	hostname, err := os.Hostname()
	require.NoError(t, err)
	certificate, key := writeKeyPair(t)
	for _, c := range []struct {
		bound, origin string
		options       Options
	}{
		{"127.0.0.1", "http://127.0.0.1:80", Options{Address: "localhost:80", Advertise: "node", CertificateFile: certificate, KeyFile: key}},
		{"::1", "http://[::1]:80", Options{Address: "[::1]:80"}},
		{"::", "http://" + hostname + ":80", Options{Address: ":80"}},
		{"192.0.2.1", "http://node-ib:80", Options{Address: "node-ib:80"}},
		{"0.0.0.0", "https://node:80", Options{Address: "0.0.0.0:80", Advertise: "node", CertificateFile: certificate, KeyFile: key}},
	} {
		s := &Server{options: c.options, http: &http.Server{}}
		require.NoError(t, s.locate(&net.TCPAddr{IP: net.ParseIP(c.bound), Port: 80}))
		assert.Equal(t, c.origin, s.origin)
		assert.True(t, s.knowsHost(httptest.NewRequest(http.MethodGet, c.origin, nil).Host))
		assert.False(t, s.knowsHost("localhost.example:80"))
	}
	s := &Server{options: Options{Address: ":80", CertificateFile: key, KeyFile: key}, http: &http.Server{}}
	assert.ErrorIs(t, s.locate(&net.TCPAddr{IP: net.IPv4zero}), fault.Invalid)
}

func writeKeyPair(t *testing.T) (certificateFile, keyFile string) {
	donor := httptest.NewTLSServer(nil)
	donor.Close()
	key, err := x509.MarshalPKCS8PrivateKey(donor.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	write := func(kind string, data []byte) string {
		name := filepath.Join(t.TempDir(), "file.pem")
		require.NoError(t, os.WriteFile(name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600))
		return name
	}
	return write("CERTIFICATE", donor.Certificate().Raw), write("PRIVATE KEY", key)
}
