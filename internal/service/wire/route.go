package wire

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/netip"
	"net/url"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
)

// Route is the way from this host to an owner.
type Route struct {
	// Network is "unix" or "tcp".
	Network, Address string
	// Certificate is nil for plain text.
	Certificate *x509.Certificate
}

// RouteTo chooses an owner's Unix socket if this process can see it, and else its port.
func RouteTo(record *owner.Record) (Route, error) {
	if record.HasSocketHere() {
		return Route{Network: "unix", Address: record.Socket}, nil
	}
	route := Route{Network: "tcp", Address: record.Address}
	host, _, err := net.SplitHostPort(record.Address)
	ip, _ := netip.ParseAddr(host)
	loopback := host == "localhost" || ip.IsLoopback()
	switch {
	case err != nil && record.OpensOnRequest:
		return Route{}, unreachable(record, fault.OwnerUnreachable, errors.New("it has not opened a port yet"))
	case err != nil, loopback && !record.Local(), !loopback && record.Certificate == "":
		return Route{}, unreachable(record, fault.OwnerKeepsToItsHost, errors.New("it listens on its own host only"))
	case record.Certificate == "":
		return route, nil
	}
	block, _ := pem.Decode([]byte(record.Certificate))
	if block != nil {
		route.Certificate, err = x509.ParseCertificate(block.Bytes)
	}
	if block == nil || err != nil {
		return Route{}, fault.Unavailable.Errorf("the certificate in the owner's record of %s is damaged: restart the owner", record.Store)
	}
	return route, nil
}

func unreachable(record *owner.Record, reason fault.Reason, cause error) error {
	return fault.Because(reason, nil, fault.Unavailable.Errorf("%s runs the journal of %s, but cannot be reached from here: %s", record, record.Store, cause.Error()))
}

// workingRoute is [RouteTo] with the first of the owner's addresses at which its certificate answers.
func workingRoute(ctx context.Context, record *owner.Record) (Route, error) {
	route, err := RouteTo(record)
	if err != nil || route.Certificate == nil {
		return route, err
	}
	trying, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	addresses, dialer := append([]string{record.Address}, record.Alternatives...), tls.Dialer{Config: route.pinned()}
	found, failures := make(chan string, len(addresses)), make(chan error, len(addresses))
	for _, address := range addresses {
		go func() {
			conn, err := dialer.DialContext(trying, "tcp", address)
			if err != nil {
				failures <- &net.AddrError{Addr: address, Err: err.Error()}
				return
			}
			_ = conn.Close()
			found <- address
		}()
	}
	for range addresses {
		select {
		case route.Address = <-found:
			return route, nil
		case err = <-failures:
		}
	}
	if ctx.Err() != nil {
		return Route{}, ctx.Err()
	}
	return Route{}, unreachable(record, fault.OwnerUnreachable, err)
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

// pinned accepts only the very certificate of the owner's record. Names, dates and authorities say nothing here.
func (r Route) pinned() *tls.Config {
	return &tls.Config{
		MinVersion: tls.VersionTLS13, NextProtos: []string{"h2"}, InsecureSkipVerify: true,
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !bytes.Equal(state.PeerCertificates[0].Raw, r.Certificate.Raw) {
				return errors.New("the server's certificate is not the one in the owner's record")
			}
			return nil
		},
	}
}
