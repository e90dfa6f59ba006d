// Package owner decides which process runs a store's journal.
//
// The owner is whoever created the newest owner/<epoch>/record. Its heartbeat only decides when
// another process takes over. Safety comes from two fences, which a claimant sets up before it creates
// its record, so that every successor finds them: a file in the log's folder, which the owner reopens
// before it acknowledges anything, and the stage through which it changes the plain view.
package owner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/base/parallel"
	"github.com/zarrjournal/zarrjournal/storage"
)

const ownerFolder = "owner"

// Endpoint says how to reach an owner.
type Endpoint struct {
	// Socket is the path of a Unix socket on the owner's host.
	Socket string `json:"socket"`
	Token  string `json:"token"`
	Port
	// OpensOnRequest says that the owner has no port until somebody calls [Ask].
	OpensOnRequest bool `json:"opens_on_request,omitempty"`
}

// Port says how to reach an owner over TCP.
type Port struct {
	// Address is host:port, or "" if there is no port.
	Address string `json:"address"`
	// Alternatives are the same port at the host's other addresses, of which another host may reach only some.
	Alternatives []string `json:"alternatives,omitempty"`
	// Certificate is the PEM to pin, or "" for plain text on loopback.
	Certificate string `json:"certificate"`
}

// Record describes one claim to a store. Only those who may write the store can read it.
type Record struct {
	Epoch uint64 `json:"epoch"`
	ID    string `json:"id"`
	Host  string `json:"host"`
	PID   int    `json:"pid"`
	Place Place  `json:"place"`
	// Messages is the file on Host where the owner keeps its warnings and errors, or "".
	Messages string `json:"messages,omitempty"`
	// Store is the location that the owner opened, which tells a copy of a store from the original.
	Store string `json:"store"`
	// LogDir is the log's folder on Host, or "" for the one inside the journal.
	LogDir string        `json:"log_dir"`
	Lease  time.Duration `json:"lease_ns"`
	// Transient marks an owner that leaves once its own work is done.
	Transient bool `json:"transient"`
	// Detaches is set in the last record of a journal in a bucket: the id of the claim that is removing it.
	Detaches string `json:"detaches,omitempty"`
	Endpoint
}

// String describes the owner, without its token.
func (r *Record) String() string { return fmt.Sprintf("process %d on %s", r.PID, r.Host) }

// name is that of the claim's stage, and ends that of its fence file.
func (r *Record) name() string { return fmt.Sprintf("%d-%s", r.Epoch, r.ID) }

// HeldError says that a store has an owner. Its kind is fault.Exists.
type HeldError struct{ Record *Record }

func (e *HeldError) Error() string {
	return fmt.Sprintf("%s already runs the journal of %s: use that one, or stop it", e.Record, e.Record.Store)
}

func (e *HeldError) Unwrap() error { return fault.Exists }

// heartbeat is what an owner last said about itself.
type heartbeat struct {
	Count    uint64 `json:"count"`
	Released bool   `json:"released,omitempty"`
	// Drained says that the log was left with nothing but what is committed.
	Drained bool `json:"drained,omitempty"`
	// Orderly says that the owner left with no commit under way.
	Orderly bool `json:"orderly,omitempty"`
	// Rest is the number of the rest that the owner was in, or zero. See [Claimed.Rest].
	Rest uint64 `json:"rest,omitempty"`
	// Idle says that nothing was waiting, and nobody was writing or reading.
	Idle bool `json:"idle,omitempty"`
	// MetadataCommitted says that the newest version has all the metadata that was acknowledged.
	MetadataCommitted bool `json:"settled,omitempty"`
}

func recordKey(epoch uint64) string    { return fmt.Sprintf("%s/%d/record", ownerFolder, epoch) }
func heartbeatKey(epoch uint64) string { return fmt.Sprintf("%s/%d/heartbeat", ownerFolder, epoch) }

// tenure is what the store says about one epoch. Epoch 0 is the time before the first owner.
type tenure struct {
	epoch  uint64
	record *Record // nil if it is damaged
	beat   heartbeat
}

// listedEpoch returns the highest epoch that a listing shows.
func listedEpoch(ctx context.Context, store storage.Store) (highest uint64, _ error) {
	names, err := store.Journal().Children(ctx, ownerFolder)
	for _, name := range names {
		if epoch, err := strconv.ParseUint(strings.TrimSuffix(name, "/"), 10, 63); err == nil {
			highest = max(highest, epoch)
		}
	}
	return highest, err
}

// LeftDrained reports whether the last owner has left, with no write waiting in its log. It takes no permission to write.
func LeftDrained(ctx context.Context, store storage.Store) (bool, error) {
	epoch, err := listedEpoch(ctx, store)
	if err != nil {
		return false, err
	}
	beat, err := readHeartbeat(ctx, store, epoch)
	if err != nil || !beat.Released || !beat.Drained {
		return false, err
	}
	later, err := succeeded(ctx, store, epoch)
	return !later, err
}

func newest(ctx context.Context, store storage.Store) (last tenure, err error) {
	if last.epoch, err = listedEpoch(ctx, store); err != nil {
		return tenure{}, err
	}
	// The listing may be stale, but for an empty one of a bucket.
	for later := last.epoch > 0 || store.Traits().Medium != storage.InBucket; later; {
		epoch := last.epoch
		steps := []func() error{func() (err error) { later, err = succeeded(ctx, store, epoch); return err }}
		if epoch > 0 {
			steps = append(steps,
				func() (err error) { last.record, err = readRecord(ctx, store, epoch); return err },
				func() (err error) { last.beat, err = readHeartbeat(ctx, store, epoch); return err })
		}
		if err := parallel.Together(steps...); later {
			last.epoch++
		} else if err != nil {
			return tenure{}, err
		}
	}
	if last.isDetached() {
		last.beat = heartbeat{Released: true, Drained: true}
	}
	return last, nil
}

func succeeded(ctx context.Context, store storage.Store, epoch uint64) (bool, error) {
	return exists(ctx, store, recordKey(epoch+1))
}

// readRecord returns nil for a record that is missing or damaged.
func readRecord(ctx context.Context, store storage.Store, epoch uint64) (*Record, error) {
	record, err := readJSON[Record](ctx, store, recordKey(epoch))
	if errors.Is(err, fs.ErrPermission) {
		return nil, fault.Denied.Errorf("only those who may write %s may use its journal; a pinned version can be read without: %w", store.Location(), err)
	}
	if err != nil || record.Epoch != epoch || record.ID == "" || record.Lease <= 0 || record.Lease > maxLease {
		return nil, err
	}
	return &record, nil
}

func readHeartbeat(ctx context.Context, store storage.Store, epoch uint64) (heartbeat, error) {
	return readJSON[heartbeat](ctx, store, heartbeatKey(epoch))
}

// readJSON returns the zero value for a key that is missing or damaged.
func readJSON[T any](ctx context.Context, store storage.Store, key string) (T, error) {
	var value, zero T
	data, err := store.Journal().ReadAll(ctx, key)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return zero, err
	}
	if intact := json.Unmarshal(data, &value) == nil; !intact {
		value = zero
	}
	return value, nil
}

// Private returns a record that leads to a server of this process which owns nothing.
func Private(store storage.Store, endpoint Endpoint) *Record {
	host, _ := os.Hostname() // It is only for messages.
	return &Record{Host: host, PID: os.Getpid(), Place: here(), Store: store.Location(), Lease: defaultLease, Endpoint: endpoint}
}
