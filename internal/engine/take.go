package engine

import (
	"cmp"
	"context"

	"github.com/zarrjournal/zarrjournal/compactor"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/internal/plainview"
	"github.com/zarrjournal/zarrjournal/internal/spool"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// Take readies a store and claims it, for [Open]. In a bucket the two take four round trips together, if both
// run under [storage.ShareReads]:
//
//  1. list the owners and the versions;
//  2. read the last owner's record and the newest manifest;
//  3. create the record, and read the tables meanwhile;
//  4. read again all that could have changed before the record was there.
func Take(ctx context.Context, store storage.Store, options owner.Options) (_ *owner.Claimed, err error) {
	ReadAhead(ctx, store)
	if options.NewJournal, err = plainview.Inspect(ctx, store, cmp.Or(options.FS, vfs.OS)); err != nil {
		return nil, err
	}
	return owner.Claim(ctx, store, options)
}

// ReadAhead begins the reads that [Take] and [Open] will make, if they are slow and ctx shares them.
func ReadAhead(ctx context.Context, store storage.Store) {
	if store.Traits().Medium != storage.InBucket {
		return
	}
	plainview.ReadAhead(ctx, store)
	storage.ReadAhead(ctx, func(ctx context.Context) { _, _ = owner.Last(ctx, store) })
	manifest.ReadAhead(ctx, store, func(ctx context.Context, head *manifest.Snapshot) {
		compactor.ReadAhead(ctx, head.History())
		spool.ReadAhead(ctx, store, head.JournalId)
	})
}
