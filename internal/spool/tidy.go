package spool

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/zarrjournal/zarrjournal/journal"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Compacted is told of each compaction. It ends a round that has grown large, or that has cost writers time and
// brought nothing, and deletes what is left of the spools of finished rounds that a version holds.
func (b *Inbox) Compacted(ctx context.Context) error {
	return b.inTurn(ctx, func() error {
		count, tickets := 0, 0
		for _, kept := range b.batches.list {
			if kept.Round == b.round {
				count, tickets = count+1, tickets+len(kept.Tickets)
			}
		}
		if !b.fruitful && b.timeInVain > 0 || count >= maxRoundBatches || tickets >= maxRoundTickets {
			if err := b.endRound(ctx); err != nil {
				return err
			}
		}
		if b.fruitful = false; !b.untidy {
			return nil
		}
		return b.tidy(ctx)
	})
}

// Collect ends the round, and deletes all that is left of the spools that a version holds.
func (b *Inbox) Collect(ctx context.Context) error {
	return b.inTurn(ctx, func() error {
		for _, step := range []func(context.Context) error{b.poll, b.endRound, b.tidy, b.closeFormat1} {
			if err := step(ctx); err != nil {
				return err
			}
		}
		return nil
	})
}

// folderOf returns the name, directly in the inbox, of the folder that has a key.
func (s site) folderOf(key string) string {
	folder, _, _ := strings.Cut(strings.TrimPrefix(key, s.key("")), "/")
	return folder
}

func (b *Inbox) tidy(ctx context.Context) error {
	spent := b.Journal.SpoolsSpent().Number
	var rest batches
	rest.known = map[string]bool{}
	var spentBatches []string
	merged := map[string]bool{}
	for _, kept := range b.batches.list {
		if kept.Round >= b.round || kept.end() > spent {
			rest.add(kept)
			continue
		}
		spentBatches = append(spentBatches, b.batchKey(kept.number))
		for _, name := range kept.Tickets {
			merged[spoolOf(name)] = merged[spoolOf(name)] || !b.rejections.has(name)
		}
	}
	for name := range rest.known {
		delete(merged, spoolOf(name)) // A replaced owner's batch can have it too.
	}
	garbage, notes, err := b.findSpent(ctx, merged, rest.known)
	// Each group is what tells that the one before it is spent.
	for _, keys := range [][]string{garbage, spentBatches, notes, dismissalsOf(notes)} {
		if err == nil && len(keys) > 0 {
			if err = b.delete(ctx, keys); err == nil {
				err = b.store.Sync(ctx)
			}
		}
	}
	if err != nil {
		return err
	}
	for _, note := range notes {
		b.rejections.set(path.Base(note), nil)
	}
	b.batches, b.untidy = rest, slices.ContainsFunc(rest.list, func(kept batch) bool { return kept.Round < b.round })
	return nil
}

func dismissalsOf(notes []string) (keys []string) {
	for _, note := range notes {
		keys = append(keys, note+dismissedSuffix)
	}
	return keys
}

// findSpent returns the files of merged spools and of finished rounds, and the rejections that no batch needs.
func (b *Inbox) findSpent(ctx context.Context, merged, needed map[string]bool) (garbage, notes []string, _ error) {
	for file, err := range b.store.Journal().List(ctx, b.key()) {
		if err != nil {
			return nil, nil, err
		}
		folder := b.folderOf(file.Key)
		round, isRound := numberOf(folder)
		// Only its spooler deletes a ticket that came too late, since that tells it so.
		_, isTicket := b.parseTicket(file.Key)
		note, dismissed := strings.CutSuffix(file.Key, dismissedSuffix)
		switch {
		case isRound && round < b.round && !isTicket, (folder == framesFolder || folder == metadataFolder) && merged[spoolOf(file.Key)]:
			garbage = append(garbage, file.Key)
		case folder == rejectedFolder && dismissed && !needed[path.Base(note)]:
			notes = append(notes, note)
		}
	}
	flags, err := b.store.Journal().Children(ctx, roundsFolder)
	for _, name := range flags {
		// The last flag stays, so that no round has the number of an earlier one.
		if round, flag, ok := b.parseFlag(name); ok && round < b.round && (round < b.round-1 || flag != finishedFlag) {
			garbage = append(garbage, roundsFolder+"/"+name)
		}
	}
	return garbage, notes, err
}

// Orphans returns the files that tasks left a week ago or more, when they were killed.
func (b *Inbox) Orphans(ctx context.Context) (orphans []storage.Info, _ error) {
	for _, folder := range []string{b.key(framesFolder), b.key(metadataFolder), journal.Format1Frames} {
		for file, err := range b.store.Journal().List(ctx, folder) {
			if err != nil {
				return nil, err
			}
			if ageOf(spoolOf(file.Key)) > orphanAge {
				orphans = append(orphans, file)
			}
		}
	}
	if len(orphans) == 0 {
		return nil, nil
	}
	// Tickets are read after the listing, so that one which was made meanwhile counts.
	err := b.inTurn(ctx, func() error {
		if err := b.poll(ctx); err != nil {
			return err
		}
		needed, err := b.neededFormat1(ctx)
		for name := range b.batches.known {
			needed[spoolOf(name)] = true
		}
		for name := range b.rejections.standing() {
			needed[spoolOf(name)] = true
		}
		orphans = slices.DeleteFunc(orphans, func(file storage.Info) bool { return needed[spoolOf(file.Key)] })
		return err
	})
	if err != nil {
		return nil, err
	}
	return orphans, nil
}
