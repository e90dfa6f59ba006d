// Package zarrjournal lets any number of processes write regions of Zarr arrays at once, without
// locks and without aligning them to chunks.
//
// Writes go to a journal beside the store, and a compaction merges them into ordinary Zarr chunks.
// [Open] is the way in; package client has the rest of the API.
package zarrjournal

import (
	"context"
	"slices"
	"time"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/internal/service/server"
	"github.com/zarrjournal/zarrjournal/storage"
)

const idleCompaction = 5 * time.Second

// Open opens the store at a path or URL, and creates it if it is absent. It connects to the journal's
// owner or, where there is none, runs one in this process until Close, and serves the host's other
// processes meanwhile. One of them takes over when it ends. Close compacts. With [client.Spool] it
// does none of that, and writes straight to the store.
//
// For an object store's URL, also import package storage/cloud.
func Open(ctx context.Context, location string, options ...client.Option) (*client.Store, error) {
	return client.Connect(ctx, location, append(slices.Clip(options), client.WithOwner(own), client.WithSpooler(spool))...)
}

func spool(ctx context.Context, files storage.Store) (client.Owner, error) {
	spooler, err := server.StartSpool(ctx, files)
	if err != nil {
		return nil, err
	}
	return spooler, nil
}

func own(ctx context.Context, files storage.Store, compacts bool) (client.Owner, error) {
	options := server.Options{Transient: true}
	if compacts {
		options.IdleCompaction = idleCompaction
	}
	owner, err := server.Start(ctx, files, options)
	if err != nil {
		return nil, err
	}
	return owner, nil
}
