package server

import (
	"errors"
	"net"
	"os"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
)

const (
	// NoPort is the address to listen on that keeps a server to its own host whoever asks.
	NoPort = "off"
	// portOnRequest is what a server listens on when another host asks for it.
	portOnRequest = ":0"
	// maxAlternatives bounds the addresses that a client tries at once.
	maxAlternatives = 16
)

// Network says where to listen besides the Unix socket.
type Network struct {
	// Listen is a TCP address to listen on from the start, [NoPort], or empty.
	Listen string
	// OpensOnRequest has an owner with no Listen open a port once a process on another host asks for it.
	OpensOnRequest bool
	// Advertise is the host name that other hosts reach this one by. The default is its own name and addresses.
	Advertise string
	// CertificateFile and KeyFile replace the certificate that is otherwise made at each start.
	CertificateFile, KeyFile string
	// Exports lets clients have a version copied to any place that this process may write. It is for a server
	// whose one client is the process that started it.
	Exports bool
	// Front, if set, is called once the store can be read, and before any call is answered.
	Front Front
}

// openPort serves on a TCP address: in plain text on loopback, and with TLS beyond.
func (t *transport) openPort(address string) (port owner.Port, _ error) {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return port, fault.Invalid.Errorf("cannot listen on %q: %w", address, err)
	}
	network, bound := t.network, listener.Addr().(*net.TCPAddr)
	host, number, _ := net.SplitHostPort(bound.String())
	if network.Advertise != "" {
		host = network.Advertise
	} else if bound.IP.IsUnspecified() {
		host, err = os.Hostname()
		port.Alternatives = ownAddresses(number)
	}
	port.Address = net.JoinHostPort(host, number)
	if err == nil && bound.IP.IsLoopback() && network.CertificateFile == "" && network.Advertise == "" {
		t.serve(listener)
		return port, nil
	}
	certificate, certificateErr := loadCertificate(network)
	if err = errors.Join(err, certificateErr); err != nil {
		return port, errors.Join(err, listener.Close())
	}
	port.Certificate = encodeCertificate(certificate)
	t.serve(listener, grpc.Creds(credentials.NewServerTLSFromCert(certificate)))
	return port, nil
}

// ownAddresses lists this host's addresses, since other hosts often cannot resolve its name. Loopback is among
// them for a job on this host that has a private temporary folder.
func ownAddresses(port string) (addresses []string) {
	found, _ := net.InterfaceAddrs() // Without them, the host's name has to do.
	for _, address := range found {
		if network, ok := address.(*net.IPNet); ok && !network.IP.IsLinkLocalUnicast() && !network.IP.Equal(net.IPv6loopback) {
			addresses = append(addresses, net.JoinHostPort(network.IP.String(), port))
		}
	}
	return addresses[:min(len(addresses), maxAlternatives)]
}
