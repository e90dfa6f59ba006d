// Package testservers runs real object stores on loopback for tests, from what
// scripts/install-test-servers has put in .tools.
//
// A server's environment has static credentials and turns every metadata service off, so that no
// client reaches beyond this host.
package testservers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Kind is a server.
type Kind string

// The servers.
const (
	S3    Kind = "s3"     // SeaweedFS
	MinIO Kind = "minio"  // S3 with conditions on a put alone, and with KMS encryption for those who ask
	GCS   Kind = "gs"     // fake-gcs-server
	Azure Kind = "azblob" // Azurite
)

// Kinds returns them all.
func Kinds() []Kind { return []Kind{S3, MinIO, GCS, Azure} }

const (
	bucketName = "test"
	outputName = "output"
	startLimit = 2 * time.Minute
)

// Server is a running object store with one bucket.
type Server struct {
	// URL is the bucket's, such as s3://test.
	URL string `json:"url"`
	// Endpoint is the server's own address, such as http://127.0.0.1:1234.
	Endpoint string `json:"endpoint"`
	// Env leads a cloud's client to the server.
	Env map[string]string `json:"env"`

	folder  string
	litter  []string
	process *exec.Cmd
	exited  chan struct{}
}

// Launch starts a server and waits until its bucket takes writes. The caller must Stop it.
// SeaweedFS is slow to warm up, so tests should share one.
func Launch(ctx context.Context, kind Kind) (*Server, error) {
	recipe, ok := map[Kind]func(folder string, ports []string) recipe{S3: seaweedFS, MinIO: minIO, GCS: fakeGCS, Azure: azurite}[kind]
	if !ok {
		return nil, fmt.Errorf("there is no server %q: choose from %v", kind, Kinds())
	}
	ports, err := freePorts(8)
	if err != nil {
		return nil, err
	}
	folder, err := os.MkdirTemp("", "testserver-")
	if err != nil {
		return nil, err
	}
	plan := recipe(folder, ports)
	server := &Server{URL: plan.scheme + "://" + bucketName, Endpoint: endpoint(ports), Env: plan.clientEnv, folder: folder, litter: plan.litter}
	server.Env["AWS_EC2_METADATA_DISABLED"] = "true"
	if err := server.start(ctx, plan); err != nil {
		output, _ := os.ReadFile(filepath.Join(folder, outputName))
		server.Stop()
		return nil, fmt.Errorf("cannot start %s: %w\n%s", plan.program, err, output[max(0, len(output)-4000):])
	}
	return server, nil
}

func (s *Server) start(ctx context.Context, plan recipe) error {
	program, err := findTool(plan.program)
	if err != nil {
		return err
	}
	output, err := os.Create(filepath.Join(s.folder, outputName))
	if err != nil {
		return err
	}
	defer output.Close()
	process := exec.Command(program, plan.args...)
	process.Dir, process.Stdout, process.Stderr = s.folder, output, output
	process.Env = append(os.Environ(), plan.serverEnv...)
	process.SysProcAttr = endWithParent()
	if err := process.Start(); err != nil {
		return err
	}
	s.process, s.exited = process, make(chan struct{})
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	go func() {
		cancel(errors.Join(errors.New("it exited"), process.Wait()))
		close(s.exited)
	}()
	_, err = backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, plan.makeBucket(ctx) },
		backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(startLimit))
	return err
}

// Stop ends the server and removes its data.
func (s *Server) Stop() {
	if s.process != nil {
		_ = s.process.Process.Signal(syscall.SIGKILL)
		<-s.exited
	}
	for _, name := range append(s.litter, s.folder) {
		_ = os.RemoveAll(name)
	}
}

// Start launches a server for one test, and sets that test's environment.
func Start(t testing.TB, kind Kind) *Server {
	t.Helper()
	server, err := Launch(t.Context(), kind)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(server.Stop)
	server.Use(t, server.Endpoint)
	return server
}

// Use sets a test's environment so that clients reach the server at an endpoint: its own, or a proxy's.
func (s *Server) Use(t testing.TB, endpoint string) {
	for name, value := range s.Env {
		t.Setenv(name, strings.ReplaceAll(value, s.Endpoint, endpoint))
	}
}

// NewLocation returns the URL of a store that nobody has used.
func (s *Server) NewLocation() string { return s.URL + "/" + rand.Text() + "/data.zarr" }

// findTool looks in the .tools folder of the checkout that holds the working directory.
func findTool(name string) (string, error) {
	folder, err := os.Getwd()
	for ; err == nil && folder != "/"; folder = filepath.Dir(folder) {
		if tool, err := exec.LookPath(filepath.Join(folder, ".tools", name)); err == nil {
			return tool, nil
		}
	}
	return "", errors.Join(err, errors.New("it is not installed: run scripts/install-test-servers"))
}

func freePorts(count int) (ports []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close() // not before the end, or a port could come twice
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
