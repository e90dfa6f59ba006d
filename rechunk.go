package zarrjournal

import (
	"context"
	"time"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/transfer"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/zarr"
)

// RechunkOptions describe a copy. The zero value makes an exact one.
type RechunkOptions struct {
	// Conversion gives the copy's chunks, shards, compressor and format.
	zarr.Conversion
	// Memory is how many bytes the copy may hold, 768 MiB by default. It holds a few chunks whatever their size.
	Memory int64
	// Version names a version of the source's journal to copy, in place of the source as it is now.
	Version string
	// Journal gives the copy a journal, with the copy as its version 0.
	Journal bool
	// Storage has the settings of whichever of the two stores are in buckets. DestinationStorage, unless it is nil,
	// takes its place for the destination.
	Storage, DestinationStorage storage.Options
	// Progress is told how much of the work is done. Calls do not overlap.
	Progress func(done, total uint64)
}

// Rechunked describes what a call did.
type Rechunked struct {
	Arrays int `json:"arrays"`
	// StoredKeys and StoredBytes count what the call wrote, metadata apart. ReusedKeys were there from earlier calls.
	StoredKeys  uint64 `json:"stored_keys"`
	StoredBytes uint64 `json:"stored_bytes"`
	ReusedKeys  uint64 `json:"reused_keys"`
	// Passes is 2 if the cells of some array do not fit in memory, and go through temporary files. Otherwise it is 1.
	Passes int `json:"passes"`
	// Parts is the most parts that all have something to do.
	Parts int `json:"parts"`
	// Version is the source's version that was read, or "" if its plain files were.
	Version string  `json:"version,omitempty"`
	Seconds float64 `json:"seconds"`
}

// Rechunk copies the array or the group at a path or URL to a new plain store, with other chunks, shards,
// compressor or format. Attributes, dimension names and fill values carry over.
//
// It only reads the source, unless that has a journal in which writes may be waiting: then it compacts first.
// The destination has no metadata until it is whole. After any failure, the same call goes on with what is left.
func Rechunk(ctx context.Context, source, destination string, options RechunkOptions) (Rechunked, error) {
	result, err := options.run(ctx, source, destination, transfer.Options{})
	if err != nil || !options.Journal {
		return result, err
	}
	store, err := Open(ctx, destination, client.StorageOptions(options.destinationStorage(destination)))
	if err != nil {
		return result, err
	}
	return result, store.Close(ctx)
}

// PlanRechunk checks a copy, and readies its destination for [RechunkPart].
func PlanRechunk(ctx context.Context, source, destination string, options RechunkOptions) (Rechunked, error) {
	return options.run(ctx, source, destination, transfer.Options{PlanOnly: true})
}

// RechunkPart does share number part, from 0, of a copy that was planned with the same options. Parts may run on
// any hosts, and may fail or run twice. Run all parts once for each of the plan's Passes, and then call
// [Rechunk], which does whatever is left and writes the metadata.
func RechunkPart(ctx context.Context, source, destination string, options RechunkOptions, part, parts int) (Rechunked, error) {
	if part < 0 || part >= parts {
		return Rechunked{}, fault.Invalid.Errorf("there is no part %d of %d: parts are counted from 0", part, parts)
	}
	return options.run(ctx, source, destination, transfer.Options{Part: part, Parts: parts})
}

func (o RechunkOptions) destinationStorage(destination string) storage.Options {
	if o.DestinationStorage != nil || !storage.IsBucket(destination) {
		return o.DestinationStorage
	}
	return o.Storage
}

func (o RechunkOptions) run(ctx context.Context, source, destination string, how transfer.Options) (_ Rechunked, err error) {
	defer func() { err = client.Advise(err) }()
	began := time.Now()
	to, err := storage.OpenWith(ctx, destination, o.destinationStorage(destination))
	if err != nil {
		return Rechunked{}, err
	}
	defer to.Close()
	reading := sourceReader{version: o.Version, options: o.Storage}
	if !storage.IsBucket(source) && storage.IsBucket(destination) {
		reading.options = nil
	}
	defer reading.close()
	from, err := reading.open(ctx, source, to)
	if err != nil {
		return Rechunked{}, err
	}
	how.Conversion, how.Memory, how.Progress = o.Conversion, o.Memory, o.Progress
	result, err := transfer.Run(ctx, from, to, how)
	return Rechunked{
		Arrays: result.Arrays, StoredKeys: result.StoredKeys, StoredBytes: result.StoredBytes, ReusedKeys: result.ReusedKeys,
		Passes: result.Passes, Parts: result.Tasks, Version: reading.version, Seconds: time.Since(began).Seconds(),
	}, err
}
