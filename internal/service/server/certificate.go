package server

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
)

// loadCertificate returns the user's certificate, or else one for this process alone. Clients pin
// either through the owner's record, so nobody has to vouch for it.
func loadCertificate(network Network) (*tls.Certificate, error) {
	if network.CertificateFile != "" {
		certificate, err := tls.LoadX509KeyPair(network.CertificateFile, network.KeyFile)
		if err != nil {
			return nil, fault.Invalid.Errorf("the TLS certificate or its key cannot be used: %w", err)
		}
		return &certificate, nil
	}
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	// Clocks across a cluster differ, and the key ends with the process.
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "journald"}, DNSNames: []string{"journald"},
		NotBefore: time.Now().AddDate(-1, 0, 0), NotAfter: time.Now().AddDate(20, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}

func encodeCertificate(certificate *tls.Certificate) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}))
}
