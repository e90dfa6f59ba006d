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
// owner or, where there is none, runs one in this process until Close, and serves other
// processes meanwhile, on any host. One of them takes over when it ends. Close compacts. With [client.Spool] it
// does none of that, and writes straight to the store.
//
// For an object store's URL, also import package storage/cloud.
func Open(ctx context.Context, location string, options ...client.Option) (*client.Store, error) {
	return client.Connect(ctx, location, append(slices.Clip(options), client.WithServer(serve))...)
}

func serve(ctx context.Context, files storage.Store, settings client.ServerSettings) (client.Server, error) {
	network := server.Network{Listen: settings.Listen, OpensOnRequest: true}
	if settings.Spools {
		return server.StartSpool(ctx, files, network)
	}
	options := server.Options{Network: network, Transient: true, Watched: true, Overdue: settings.Overdue}
	if settings.Compacts {
		options.IdleCompaction = idleCompaction
	}
	return server.Start(ctx, files, options)
}
