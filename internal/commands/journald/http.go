package journald

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"os"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/commands/cli"
	"github.com/zarrjournal/zarrjournal/internal/service/metrics"
	"github.com/zarrjournal/zarrjournal/internal/service/web"
)

const (
	defaultHTTP = "127.0.0.1:0"
	noHTTP      = "off"
	minSeed     = 16
)

type httpOptions struct {
	address, secretFile string
	hosts               []string
	profiles            bool
}

// listenHTTP starts the HTTP side, and has the server that o starts attach to it. It returns nil if there is none.
func listenHTTP(o *options) (*web.Server, error) {
	if o.private || o.http.address == noHTTP {
		return nil, nil
	}
	seed, err := o.http.seed()
	if err != nil {
		return nil, err
	}
	counted := metrics.New()
	front, err := web.Listen(web.Options{
		Address: cmp.Or(o.http.address, defaultHTTP), Advertise: o.Advertise, Hosts: o.http.hosts, Seed: seed,
		CertificateFile: o.CertificateFile, KeyFile: o.KeyFile, Profiles: o.http.profiles, Metrics: counted,
		Advise: cli.Advice.Add, HostAdvice: "add it with --http-host", SecretAdvice: "`zj status STORE` prints the URL",
	})
	if err != nil {
		return nil, fmt.Errorf("--http: %w", err)
	}
	o.Observer, o.Front = counted, front.Attach
	return front, nil
}

func (o httpOptions) seed() ([]byte, error) {
	if o.secretFile == "" {
		return []byte(rand.Text()), nil
	}
	seed, err := os.ReadFile(o.secretFile)
	if err != nil {
		return nil, fault.Invalid.Errorf("--http-secret-file: %w", err)
	}
	if seed = bytes.TrimSpace(seed); len(seed) < minSeed {
		return nil, fault.Invalid.Errorf("--http-secret-file: %s has fewer than %d bytes: fill it with `openssl rand -hex 32`", o.secretFile, minSeed)
	}
	return seed, nil
}
