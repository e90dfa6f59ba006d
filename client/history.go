package client

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"

	"github.com/zarrjournal/zarrjournal/internal/history"
	"github.com/zarrjournal/zarrjournal/internal/transfer"
	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/proto/api"
	"github.com/zarrjournal/zarrjournal/storage"
)

// Latest names the newest version. A version is otherwise named by its number, in decimal, or by a tag.
const Latest = "latest"

// History reads a store's versions from its files. It needs no journald and no write permission.
type History struct{ files storage.Store }

// OpenHistory opens the versions of the store at a path or URL. It fails with [fault.NotFound] if
// the store has no journal, and never creates anything. Of the options, it takes [StorageOptions].
func OpenHistory(ctx context.Context, location string, options ...Option) (*History, error) {
	files, err := storage.OpenWith(ctx, location, settingsOf(options).storage)
	if err != nil {
		return nil, err
	}
	if err := checkJournal(ctx, files); err != nil {
		return nil, errors.Join(err, files.Close())
	}
	return &History{files}, nil
}

// HistoryOf is [OpenHistory] for storage that is open, and has a journal. Close closes that storage.
func HistoryOf(files storage.Store) *History { return &History{files} }

// Location returns the store's canonical path or URL.
func (h *History) Location() string { return h.files.Location() }

// Close ends the use of the history and of its snapshots.
func (h *History) Close() error { return h.files.Close() }

func (h *History) load(ctx context.Context, version string) (_ *manifest.Snapshot, err error) {
	defer func() { err = advice.Add(err) }()
	versions, err := manifest.Open(ctx, h.files)
	if err != nil {
		return nil, err
	}
	number, err := versions.Resolve(ctx, version)
	if err != nil {
		return nil, err
	}
	return versions.Load(ctx, number)
}

// Version describes one version.
type Version struct {
	Number uint64    `json:"version"`
	Time   time.Time `json:"time"`
	// Kind says what made it: "adopt", "compact", "edits" or "restore".
	Kind        string   `json:"kind"`
	Message     string   `json:"message"`
	Tags        []string `json:"tags"`
	Writes      uint64   `json:"writes"`
	ChangedKeys uint64   `json:"changed_keys"`
	AddedBytes  uint64   `json:"added_bytes"`
	TotalBytes  uint64   `json:"total_bytes"`
	// Collected says that only this description is left.
	Collected bool `json:"collected"`
}

// Log yields the versions, the newest first. An error comes last.
func (h *History) Log(ctx context.Context) iter.Seq2[Version, error] {
	return func(yield func(Version, error) bool) {
		versions, err := manifest.Open(ctx, h.files)
		var tags map[string]uint64
		if err == nil {
			tags, err = versions.Tags(ctx)
		}
		if err != nil {
			yield(Version{}, advice.Add(err))
			return
		}
		names := map[uint64][]string{}
		for name, number := range tags {
			names[number] = append(names[number], name)
		}
		for m, err := range versions.Log(ctx) {
			if err != nil {
				yield(Version{}, advice.Add(err))
				return
			}
			slices.Sort(names[m.Version])
			if !yield(Version{
				Number: m.Version, Time: m.Time.AsTime(), Kind: m.Kind, Message: m.Message, Tags: append([]string{}, names[m.Version]...),
				Writes: m.Writes, ChangedKeys: m.ChangedKeys, AddedBytes: m.AddedBytes, TotalBytes: m.TotalBytes, Collected: m.Collected,
			}, nil) {
				return
			}
		}
	}
}

// Tags returns the number of the version that each tag names.
func (h *History) Tags(ctx context.Context) (map[string]uint64, error) {
	versions, err := manifest.Open(ctx, h.files)
	if err != nil {
		return nil, err
	}
	return versions.Tags(ctx)
}

// Summary is what a store's files say about its versions.
type Summary struct {
	// Version is the newest version, and Published the one that the plain view holds in full.
	Version   uint64 `json:"version"`
	Published uint64 `json:"published"`
	// Versions counts those that were not collected.
	Versions uint64 `json:"versions"`
	// Bytes is the size of the newest version.
	Bytes uint64 `json:"bytes"`
	// HistoryBytes estimates, from the sizes that they record, what the older versions take beyond that.
	HistoryBytes uint64 `json:"history_bytes"`
}

// Summary reads the description of each version, but none of its files.
func (h *History) Summary(ctx context.Context) (summary Summary, err error) {
	versions, err := manifest.Open(ctx, h.files)
	if err != nil {
		return Summary{}, err
	}
	if summary.Published, err = versions.Published(ctx); err != nil {
		return Summary{}, err
	}
	// Of the next newer version that was kept: its bytes, and how many were added on the way to it.
	var newer, added uint64
	for m, err := range versions.Log(ctx) {
		switch {
		case err != nil:
			return Summary{}, err
		case m.Collected:
			added += m.AddedBytes
			continue
		case summary.Versions == 0:
			summary.Version, summary.Bytes = m.Version, m.TotalBytes
		default:
			shared := min(newer-min(added, newer), m.TotalBytes)
			summary.HistoryBytes += m.TotalBytes - shared
		}
		summary.Versions++
		newer, added = m.TotalBytes, m.AddedBytes
	}
	return summary, nil
}

// Export copies a version to a new plain Zarr store at a path or URL, and returns its number. The
// options are the destination's [StorageOptions]. After a failure, the same call goes on with what is left.
func (h *History) Export(ctx context.Context, version, location string, options ...Option) (uint64, error) {
	snapshot, err := h.load(ctx, version)
	if err != nil {
		return 0, err
	}
	source, err := transfer.Version(ctx, snapshot, "")
	if err != nil {
		return 0, advice.Add(err)
	}
	destination, err := storage.OpenWith(ctx, location, settingsOf(options).storage)
	if err != nil {
		return 0, err
	}
	_, err = transfer.Run(ctx, source, destination, transfer.Options{})
	return snapshot.Version, errors.Join(advice.Add(err), destination.Close())
}

// Verification is the result of reading all of a store's files.
type Verification struct {
	Versions uint64 `json:"versions"`
	Files    uint64 `json:"files"`
	Bytes    uint64 `json:"bytes"`
	// Problems each name a file and what is wrong with it.
	Problems []string `json:"problems"`
}

func verificationOf(got *api.VerifyResponse) Verification {
	return Verification{got.GetVersions(), got.GetFiles(), got.GetBytes(), append([]string{}, got.GetProblems()...)}
}

// Verify reads and checks every file of every version. Damage is in the result, not the error.
func (h *History) Verify(ctx context.Context) (Verification, error) {
	versions, err := manifest.Open(ctx, h.files)
	if err != nil {
		return Verification{}, err
	}
	got, err := history.Verify(ctx, versions)
	return verificationOf(got), err
}
