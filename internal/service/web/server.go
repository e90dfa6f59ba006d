// Package web is journald's HTTP side. It only reads.
//
//	/healthz  /readyz  /metrics     for monitoring; they tell nothing of the store's contents
//	/<secret>/                      the page, and below api/ what it asks for
//	/<secret>/v/<version>/<key>     a version as a plain Zarr store
//	/<secret>/debug/pprof/          profiles, if they are turned on
//
// Readers take 404, and some also 403, for a chunk of fill values. So 404 is only for a key that a
// version truly lacks, and 403 is never sent.
package web

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/base32"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/metrics"
	"github.com/zarrjournal/zarrjournal/internal/service/server"
)

const (
	secretBytes = 15
	// stopGrace lets the last responses reach their clients.
	stopGrace = 250 * time.Millisecond
)

// Options configure a server.
type Options struct {
	// Address is the TCP address to listen on.
	Address string
	// Advertise is the URL's host, if the address is beyond loopback. The default is this host's name.
	Advertise string
	// Hosts are more names that requests may have come by.
	Hosts []string
	// Seed is what the URL's secret is derived from.
	Seed []byte
	// CertificateFile and KeyFile turn on TLS, if the address is beyond loopback.
	CertificateFile, KeyFile string
	// Profiles turns on pprof.
	Profiles bool
	Metrics  *metrics.Metrics
	// Advise words the way out of an error for the page. HostAdvice and SecretAdvice are those for a request
	// with an unknown host name, and with the wrong secret.
	Advise                   func(error) error
	HostAdvice, SecretAdvice string
}

// Server answers probes from the start, and serves a store once it is attached.
type Server struct {
	options Options
	origin  string
	hosts   []string
	http    *http.Server
	metrics http.Handler

	site     atomic.Pointer[site]
	lastUsed atomic.Pointer[time.Time]
}

// Listen starts a server.
func Listen(options Options) (*Server, error) {
	listener, err := net.Listen("tcp", options.Address)
	if err != nil {
		return nil, fault.Invalid.Errorf("%w", err)
	}
	s := &Server{options: options, metrics: options.Metrics.Handler()}
	s.touch()
	s.http = &http.Server{
		Handler: http.HandlerFunc(s.serve), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(slog.Default().Handler(), slog.LevelInfo), ConnContext: rememberConn,
	}
	if err := s.locate(listener.Addr().(*net.TCPAddr)); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	if s.http.TLSConfig != nil {
		listener = tls.NewListener(listener, s.http.TLSConfig)
	} else {
		listener = joiningListener{listener.(*net.TCPListener)}
	}
	go func() { _ = s.http.Serve(listener) }() // it ends with Close
	return s, nil
}

// locate works out how clients reach the server.
func (s *Server) locate(bound *net.TCPAddr) (err error) {
	o, scheme := s.options, "http"
	host, port, _ := net.SplitHostPort(bound.String())
	named, _, _ := net.SplitHostPort(o.Address)
	if !bound.IP.IsLoopback() {
		switch {
		case o.Advertise != "":
			host = o.Advertise
		case !bound.IP.IsUnspecified():
			host = named
		default:
			if host, err = os.Hostname(); err != nil {
				return err
			}
		}
		if o.CertificateFile != "" {
			certificate, err := tls.LoadX509KeyPair(o.CertificateFile, o.KeyFile)
			if err != nil {
				return fault.Invalid.Errorf("the TLS certificate or its key cannot be used: %w", err)
			}
			scheme = "https"
			s.http.TLSConfig = &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}}
		}
	}
	s.origin, s.hosts = scheme+"://"+net.JoinHostPort(host, port), append([]string{"localhost", host, named}, o.Hosts...)
	return nil
}

// Attach serves a store, and returns its URL. The secret in it differs between stores, and between
// journals in one place, since their versions' numbers mean different things to a cache.
func (s *Server) Attach(reader *server.Reader) string {
	derived := hmac.New(sha256.New, s.options.Seed)
	fmt.Fprintf(derived, "%016x %s", reader.JournalID(), reader.History().Store().Location())
	secret := strings.ToLower(base32.StdEncoding.EncodeToString(derived.Sum(nil)[:secretBytes]))
	if reader.Status() != nil {
		s.options.Metrics.Watch(reader.Status)
	}
	s.site.Store(newSite(secret, reader, s.options))
	return s.URL()
}

// URL returns the address of the page, with the secret, or "" before a store is attached.
func (s *Server) URL() string {
	if site := s.site.Load(); site != nil {
		return s.origin + "/" + site.secret
	}
	return ""
}

// Unused returns how long ago the secret was last used.
func (s *Server) Unused() time.Duration { return time.Since(*s.lastUsed.Load()) }

func (s *Server) touch() { s.lastUsed.Store(new(time.Now())) }

// Close stops the server, and cuts off what is not done soon.
func (s *Server) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		return s.http.Close()
	}
	return nil
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	first, rest, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/"), "/")
	if strings.HasPrefix(rest, "v/") {
		allowOtherOrigins(header) // for errors too, or a viewer could not tell them from an absent key
	}
	site := s.site.Load()
	switch {
	case !s.knowsHost(r.Host):
		http.Error(w, "journald is not known by this host name: "+s.options.HostAdvice, http.StatusMisdirectedRequest)
	case r.Method == http.MethodOptions:
		answerPreflight(w)
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		header.Set("Allow", "GET, HEAD, OPTIONS")
		http.Error(w, "journald only reads over HTTP", http.StatusMethodNotAllowed)
	case r.URL.Path == "/healthz":
		fmt.Fprintln(w, "ok")
	case r.URL.Path == "/metrics":
		s.metrics.ServeHTTP(w, r)
	case site == nil || r.URL.Path == "/readyz" && site.reader.Err() != nil:
		http.Error(w, "journald is starting, on standby or shutting down", http.StatusServiceUnavailable)
	case r.URL.Path == "/readyz":
		fmt.Fprintln(w, "ok")
	case subtle.ConstantTimeCompare([]byte(first), []byte(site.secret)) != 1:
		header.Set("WWW-Authenticate", "Secret")
		http.Error(w, "the secret is missing or wrong: "+s.options.SecretAdvice, http.StatusUnauthorized)
	default:
		s.touch()
		site.serve(w, r, rest)
	}
}

// knowsHost keeps out a web page whose own name was pointed at this host. Nobody can do that with an address.
func (s *Server) knowsHost(host string) bool {
	if name, _, err := net.SplitHostPort(host); err == nil {
		host = name
	}
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	return err == nil || slices.ContainsFunc(s.hosts, func(known string) bool { return strings.EqualFold(known, host) })
}

func allowOtherOrigins(header http.Header) {
	header.Set("Access-Control-Allow-Origin", "*")
	header.Set("Access-Control-Expose-Headers", "*")
}

func answerPreflight(w http.ResponseWriter) {
	header := w.Header()
	header.Set("Access-Control-Allow-Methods", "GET, HEAD")
	header.Set("Access-Control-Allow-Headers", "*")
	header.Set("Access-Control-Allow-Private-Network", "true")
	header.Set("Access-Control-Max-Age", "86400")
	w.WriteHeader(http.StatusNoContent)
}
