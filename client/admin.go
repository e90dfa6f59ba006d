package client

import (
	"context"
	"strconv"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/proto/api"
)

// Status is the state of a store's journal.
type Status struct {
	// Version is the newest version, and Published the one that the plain view holds in full.
	Version   uint64 `json:"version"`
	Published uint64 `json:"published"`
	// Writes wait from their acknowledgement until a compaction.
	WaitingWrites uint64 `json:"waiting_writes"`
	WaitingBytes  uint64 `json:"waiting_bytes"`
	// Complete says that the plain view holds every acknowledged write.
	Complete bool      `json:"complete"`
	LogBytes uint64    `json:"log_bytes"`
	Epoch    uint64    `json:"epoch"`
	Jobs     []JobInfo `json:"jobs"`
	// Conflicts are keys that another tool changed while writes waited for them. See [Store.Resolve].
	Conflicts []string `json:"conflicts"`
	// CompactionError says why the last compaction failed, if it did.
	CompactionError string `json:"compaction_error"`
	// CompactionFailure is the same as an error, with its kind and reason.
	CompactionFailure error `json:"-"`
	// URL is where a standing journald serves versions over HTTP. It includes a secret.
	URL string `json:"url"`
}

// Status asks the owner for the journal's state. The owner first lists the plain view, for other tools' edits.
func (s *Store) Status(ctx context.Context) (Status, error) {
	return s.status(ctx, &api.StatusRequest{LookForEdits: true})
}

func (s *Store) status(ctx context.Context, request *api.StatusRequest) (Status, error) {
	got, err := call(ctx, s.link, request, api.JournalServiceClient.Status)
	if err != nil {
		return Status{}, err
	}
	jobs := []JobInfo{}
	for _, job := range got.Jobs {
		jobs = append(jobs, JobInfo{Name: job.Name, Began: job.Began.AsTime(), Writes: job.Writes, Bytes: job.Bytes})
	}
	failure := advice.Add(got.CompactionFailure.Err())
	if failure != nil {
		got.CompactionError = failure.Error()
	}
	return Status{
		CompactionFailure: failure,
		Version:           got.Version, Published: got.Published, WaitingWrites: got.WaitingWrites, WaitingBytes: got.WaitingBytes,
		Complete: got.Complete, LogBytes: got.LogBytes, Epoch: got.Epoch, Jobs: jobs,
		Conflicts: append([]string{}, got.Conflicts...), CompactionError: got.CompactionError, URL: got.Url,
	}, nil
}

// Compaction describes a finished compaction.
type Compaction struct {
	// Version is the newest version. If nothing was waiting, it is not a new one.
	Version     uint64 `json:"version"`
	Writes      uint64 `json:"writes"`
	ChangedKeys uint64 `json:"changed_keys"`
	// ReusedKeys are the changed keys that were merged before the commit, such as by the parts of a plan.
	ReusedKeys  uint64  `json:"reused_keys"`
	StoredBytes uint64  `json:"stored_bytes"`
	Seconds     float64 `json:"seconds"`
	// DamagedVersions have lost a chunk, because another tool overwrote its only copy.
	DamagedVersions []uint64 `json:"damaged_versions,omitempty"`
}

// CompactOption adjusts [Store.Compact] or [Store.Resolve].
type CompactOption func(*compacting)

type compacting struct {
	message      string
	lookForEdits bool
	progress     func(done, total uint64)
}

// Message records a text with the new version.
func Message(text string) CompactOption { return func(c *compacting) { c.message = text } }

// LookForEdits has the owner list the plain view first, and take in all that other tools have changed.
// Otherwise it looks only at the keys that the compaction changes.
func LookForEdits() CompactOption { return func(c *compacting) { c.lookForEdits = true } }

// Progress has report called as keys are done, on the caller's goroutine.
func Progress(report func(done, total uint64)) CompactOption {
	return func(c *compacting) { c.progress = report }
}

// Compact commits every acknowledged write as a version, and publishes it to the plain view.
func (s *Store) Compact(ctx context.Context, options ...CompactOption) (Compaction, error) {
	return s.Resolve(ctx, 0, options...)
}

// Resolution says what to keep where another tool's edit meets waiting writes.
type Resolution int32

const (
	// KeepWrites records the edit as a version, and applies the writes over it.
	KeepWrites = Resolution(api.CompactRequest_RESOLUTION_KEEP_WRITES)
	// KeepEdits drops the writes to the keys that were edited.
	KeepEdits = Resolution(api.CompactRequest_RESOLUTION_KEEP_EDITS)
)

// Resolve is [Store.Compact] for a store with [Status.Conflicts].
func (s *Store) Resolve(ctx context.Context, keep Resolution, options ...CompactOption) (Compaction, error) {
	return compactionOf(s.compact(ctx, &api.CompactRequest{Resolution: api.CompactRequest_Resolution(keep)}, options))
}

func compactionOf(got *api.Compaction, err error) (Compaction, error) {
	return Compaction{
		got.GetVersion(), got.GetWrites(), got.GetChangedKeys(), got.GetReusedKeys(), got.GetStoredBytes(), got.GetSeconds(), got.GetDamagedVersions(),
	}, err
}

func (s *Store) compact(ctx context.Context, request *api.CompactRequest, options []CompactOption) (*api.Compaction, error) {
	how := compacting{progress: func(_, _ uint64) {}}
	for _, option := range options {
		option(&how)
	}
	if err := checkText("message", how.message); err != nil {
		return nil, err
	}
	request.Message, request.LookForEdits = how.message, how.lookForEdits
	return gather(ctx, s.link, request, api.JournalServiceClient.Compact, func(result **api.Compaction, part *api.CompactResponse) error {
		if *result = part.Result; part.Result == nil {
			how.progress(part.DoneKeys, part.TotalKeys)
		}
		return nil
	})
}

// Plan describes a compaction whose merging is left to other machines.
type Plan struct {
	// Keys is how many they can merge, and Parts the most parts that all have some.
	Keys  uint64 `json:"keys"`
	Parts uint64 `json:"parts"`
}

// Plan stores a plan for all that is waiting, in place of any other. Run its parts with
// compactor.RunPart or `compact run`, and then call [Store.CommitPlan]. Writers may go on meanwhile.
func (s *Store) Plan(ctx context.Context) (Plan, error) {
	got, err := s.compact(ctx, &api.CompactRequest{Phase: api.CompactRequest_PHASE_PLAN}, nil)
	return Plan{got.GetPlannedKeys(), got.GetParts()}, err
}

// CommitPlan is [Store.Compact] with what the plan's parts have merged. If one has not run, it fails
// with [fault.Conflict] and changes nothing.
func (s *Store) CommitPlan(ctx context.Context, options ...CompactOption) (Compaction, error) {
	return compactionOf(s.compact(ctx, &api.CompactRequest{Phase: api.CompactRequest_PHASE_COMMIT}, options))
}

// Export is [History.Export] that also takes an empty version, for one with every acknowledged write and every
// other tool's edit.
func (s *Store) Export(ctx context.Context, version, location string, options ...Option) (uint64, error) {
	if version == "" {
		result, err := s.Compact(ctx, LookForEdits())
		if err != nil {
			return 0, err
		}
		version = strconv.FormatUint(result.Version, 10)
	}
	return s.History.Export(ctx, version, location, options...)
}

// Restore compacts, and then makes an old version's contents the newest version. It copies only the chunks
// that have since been changed in part, and returns the new version's number.
func (s *Store) Restore(ctx context.Context, version, message string) (uint64, error) {
	if err := checkText("text", version, message); err != nil {
		return 0, err
	}
	got, err := call(ctx, s.link, &api.RestoreRequest{Version: version, Message: message}, api.JournalServiceClient.Restore)
	return got.GetVersion(), err
}

// Collection is what [Store.Collect] removed.
type Collection struct {
	Versions   []uint64 `json:"versions"`
	Files      uint64   `json:"files"`
	FreedBytes uint64   `json:"freed_bytes"`
}

// Collect removes old versions and the files that only they need. It keeps tagged versions, and
// each that was the newest at some time within keep.
func (s *Store) Collect(ctx context.Context, keep time.Duration) (Collection, error) {
	return s.collect(ctx, &api.CollectRequest{KeepSeconds: keep.Seconds()})
}

// Collectable returns what [Store.Collect] would remove.
func (s *Store) Collectable(ctx context.Context, keep time.Duration) (Collection, error) {
	return s.collect(ctx, &api.CollectRequest{KeepSeconds: keep.Seconds(), DryRun: true})
}

func (s *Store) collect(ctx context.Context, request *api.CollectRequest) (Collection, error) {
	if request.KeepSeconds < 0 {
		return Collection{}, fault.Invalid.Errorf("the time to keep versions for cannot be negative")
	}
	got, err := call(ctx, s.link, request, api.JournalServiceClient.Collect)
	return Collection{append([]uint64{}, got.GetVersions()...), got.GetFiles(), got.GetFreedBytes()}, err
}

// Verify is [History.Verify] by the owner, who also records the checksums of adopted files.
func (s *Store) Verify(ctx context.Context) (Verification, error) {
	got, err := call(ctx, s.link, &api.VerifyRequest{}, api.JournalServiceClient.Verify)
	return verificationOf(got), err
}

// Detach compacts, verifies, and removes the journal with all its history, leaving a plain Zarr
// store. It stops the owner and returns the last version's number. Only Close may follow.
func (s *Store) Detach(ctx context.Context) (uint64, error) {
	got, err := call(ctx, s.link, &api.DetachRequest{}, api.JournalServiceClient.Detach)
	if err != nil {
		return 0, err
	}
	return got.Version, s.link.close(ctx)
}
