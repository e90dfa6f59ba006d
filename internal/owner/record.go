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
	"github.com/zarrjournal/zarrjournal/storage"
)

const ownerFolder = "owner"

// Endpoint says how to reach an owner.
type Endpoint struct {
	// Socket is the path of a Unix socket on the owner's host.
	Socket string `json:"socket"`
	// Address is host:port, or "".
	Address string `json:"address"`
	// Certificate is the PEM to pin, or "" for plain text on loopback.
	Certificate string `json:"certificate"`
	Token       string `json:"token"`
}

// Record describes one claim to a store. Only those who may write the store can read it.
type Record struct {
	Epoch uint64 `json:"epoch"`
	ID    string `json:"id"`
	Host  string `json:"host"`
	PID   int    `json:"pid"`
	// Store is the location that the owner opened, which tells a copy of a store from the original.
	Store string `json:"store"`
	// LogDir is the log's folder on Host, or "" for the one inside the journal.
	LogDir string        `json:"log_dir"`
	Lease  time.Duration `json:"lease_ns"`
	// Transient marks an owner that leaves once its own work is done.
	Transient bool `json:"transient"`
	Endpoint
}

// Local reports whether the owner runs on this host.
func (r *Record) Local() bool {
	host, err := os.Hostname()
	return err == nil && host == r.Host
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

// heartbeat is an owner's latest word.
type heartbeat struct {
	Count    uint64 `json:"count"`
	Released bool   `json:"released,omitempty"`
	Drained  bool   `json:"drained,omitempty"`
	// Settled says that the newest version has all the metadata that was acknowledged.
	Settled bool `json:"settled,omitempty"`
}

func recordKey(epoch uint64) string    { return fmt.Sprintf("%s/%d/record", ownerFolder, epoch) }
func heartbeatKey(epoch uint64) string { return fmt.Sprintf("%s/%d/heartbeat", ownerFolder, epoch) }

// tenure is what the store says about one epoch. Epoch 0 is the time before the first owner.
type tenure struct {
	epoch  uint64
	record *Record // nil if it is damaged
	beat   heartbeat
}

// Find returns the store's owner. It returns nil, without waiting, if there has been none, if it has
// released the store, if it was on this host and is gone, or if its record is damaged. An owner that
// it returns may still be dead: only Claim waits to find out.
func Find(ctx context.Context, store storage.Store) (*Record, error) {
	last, err := newest(ctx, store)
	if err != nil || last.record == nil || last.beat.Released || probe(ctx, store, last.record, 0) == gone {
		return nil, err
	}
	return last.record, nil
}

// Settled reports whether the last owner has left, with no change to metadata waiting in its log.
func Settled(ctx context.Context, store storage.Store) (bool, error) {
	last, err := newest(ctx, store)
	return last.beat.Settled, err
}

func newest(ctx context.Context, store storage.Store) (tenure, error) {
	names, err := store.Journal().Children(ctx, ownerFolder)
	if err != nil {
		return tenure{}, err
	}
	var last tenure
	for _, name := range names {
		if epoch, err := strconv.ParseUint(strings.TrimSuffix(name, "/"), 10, 63); err == nil {
			last.epoch = max(last.epoch, epoch)
		}
	}
	for { // the listing may be stale
		later, err := succeeded(ctx, store, last.epoch)
		if err != nil {
			return tenure{}, err
		}
		if !later {
			break
		}
		last.epoch++
	}
	if last.epoch == 0 {
		return last, nil
	}
	if last.record, err = readRecord(ctx, store, last.epoch); err != nil {
		return tenure{}, err
	}
	last.beat, err = readHeartbeat(ctx, store, last.epoch)
	return last, err
}

func succeeded(ctx context.Context, store storage.Store, epoch uint64) (bool, error) {
	_, err := store.Journal().Stat(ctx, recordKey(epoch+1))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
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
	host, _ := os.Hostname() // as Local asks for it
	return &Record{Host: host, PID: os.Getpid(), Store: store.Location(), Lease: defaultLease, Endpoint: endpoint}
}
