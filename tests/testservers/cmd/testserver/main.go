// Testserver runs an object store on loopback for tests that are not written in Go.
//
//	testserver s3|minio|gs|azblob
//
// It prints one line of JSON, {"url": ..., "endpoint": ..., "env": {...}}, and runs until its input
// closes. Start it from within the checkout.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/zarrjournal/zarrjournal/tests/testservers"
)

func main() {
	if err := run(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "testserver:", err)
		os.Exit(1)
	}
}

func run(args []string) error {
	if len(args) != 1 {
		return errors.New("usage: testserver s3|minio|gs|azblob")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		stop()
	}()
	server, err := testservers.Launch(ctx, testservers.Kind(args[0]))
	if err != nil {
		return err
	}
	defer server.Stop()
	if err := json.NewEncoder(os.Stdout).Encode(server); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}
