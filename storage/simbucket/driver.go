package simbucket

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/google/btree"

	"github.com/zarrjournal/zarrjournal/storage/internal/bucket"
)

const pageSize = 1000

// object never changes once it is stored.
type object struct {
	data          []byte
	etag, carried string
}

func (o object) describe(key string) bucket.Object {
	return bucket.Object{Key: key, Size: int64(len(o.data)), Stamp: o.etag, Carried: o.carried, Version: o.etag}
}

type contents struct {
	mu      sync.Mutex
	options Options
	objects map[string]object
	// listed has the keys in order and, with real folders, all that ever held a key, with their final "/".
	listed *btree.BTreeG[string]
	serial int
}

// Write stores a key as another tool would, past the hooks and the counts.
func (c *contents) Write(key string, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.store(key, bytes.Clone(data), "")
}

// RemoveAll deletes a key, and all keys below it, as another tool would.
func (c *contents) RemoveAll(key string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for other := range c.objects {
		if other == key || strings.HasPrefix(other, key+"/") {
			c.remove(other)
		}
	}
}

func (c *contents) remove(key string) {
	delete(c.objects, key)
	c.listed.Delete(key)
}

func (c *contents) store(key string, data []byte, carried string) object {
	stored := object{data: data, etag: fmt.Sprintf("%x", md5.Sum(data)), carried: carried}
	if c.serial++; c.options.NewETags {
		stored.etag = fmt.Sprintf("%032x", c.serial)
	}
	c.objects[key] = stored
	c.listed.ReplaceOrInsert(key)
	for i := range key {
		if key[i] == '/' && c.options.RealFolders {
			c.listed.ReplaceOrInsert(key[:i+1])
		}
	}
	return stored
}

// find returns a key's object, if it has the version. "" is any.
func (c *contents) find(key, version string) (object, error) {
	found, ok := c.objects[key]
	switch {
	case !ok:
		return found, status(http.StatusNotFound)
	case version != "" && version != found.etag:
		return found, status(http.StatusPreconditionFailed)
	}
	return found, nil
}

func (c *contents) check(key string, when bucket.Condition) (err error) {
	_, exists := c.objects[key]
	if exists && when.Absent {
		return status(http.StatusPreconditionFailed)
	}
	if when.Version != "" && (exists || !c.options.ConditionsOnPutAlone) {
		_, err = c.find(key, when.Version)
	}
	return err
}

type driver struct{ *Bucket }

func (d driver) Quirks() bucket.Quirks { return bucket.Quirks{Flat: !d.options.RealFolders} }

func (d driver) Reply(err error) (int, string) {
	reply, _ := errors.AsType[status](err)
	return int(reply), ""
}

func (d driver) Stat(ctx context.Context, key string) (bucket.Object, error) {
	found, err := send(ctx, d.Bucket, Head, key, func() (object, error) { return d.find(key, "") })
	return found.describe(key), err
}

func (d driver) Get(ctx context.Context, key, version string, part bucket.Span) (io.ReadCloser, bucket.Object, error) {
	found, err := send(ctx, d.Bucket, Get, key, func() (object, error) { return d.find(key, version) })
	data := found.data
	if size := int64(len(data)); err == nil && part.Length > 0 {
		if part.Offset >= size {
			return nil, bucket.Object{}, status(http.StatusRequestedRangeNotSatisfiable)
		}
		data = data[part.Offset:min(size, part.Offset+part.Length)]
	}
	if err != nil {
		return nil, bucket.Object{}, err
	}
	d.bytesRead.Add(int64(len(data)))
	return io.NopCloser(bytes.NewReader(data)), found.describe(key), nil
}

func (d driver) List(ctx context.Context, prefix, delimiter, token string) ([]bucket.Object, string, error) {
	all, err := send(ctx, d.Bucket, List, prefix, func() (all []bucket.Object, _ error) {
		d.listed.AscendGreaterOrEqual(max(prefix, token), func(key string) bool {
			found := d.objects[key].describe(key)
			rest, below := strings.CutPrefix(key, prefix)
			if folder, _, deeper := strings.Cut(rest, "/"); deeper && delimiter != "" {
				found = bucket.Object{Key: prefix + folder + "/"}
			}
			// As on S3, a listing has no metadata.
			if found.Carried = ""; below && found.Key > token && (len(all) == 0 || all[len(all)-1].Key != found.Key) {
				all = append(all, found)
			}
			return below && len(all) <= pageSize
		})
		return all, nil
	})
	if len(all) > pageSize {
		return all[:pageSize], all[pageSize-1].Key, err
	}
	return all, "", err
}

func (d driver) Put(ctx context.Context, key string, upload *bucket.Upload, when bucket.Condition) (bucket.Object, error) {
	data, stamp := make([]byte, upload.Size), upload.Stamp()
	if _, err := io.ReadFull(upload.Reader(), data); err != nil {
		return bucket.Object{}, err
	}
	stored, err := send(ctx, d.Bucket, Put, key, func() (object, error) {
		if err := d.check(key, when); err != nil {
			return object{}, err
		}
		return d.store(key, data, stamp), nil
	})
	return stored.describe(key), err
}

func (d driver) Copy(ctx context.Context, source bucket.Object, key string, when bucket.Condition) error {
	_, err := send(ctx, d.Bucket, Copy, key, func() (object, error) {
		found, err := d.find(source.Key, source.Version)
		if err == nil && !d.options.ConditionsOnPutAlone {
			err = d.check(key, when)
		}
		if err != nil {
			return found, err
		}
		return d.store(key, found.data, cmp.Or(source.Carried, found.carried)), nil
	})
	return err
}

func (d driver) Remove(ctx context.Context, key, version string) error {
	if d.options.ConditionsOnPutAlone {
		version = ""
	}
	_, err := send(ctx, d.Bucket, Delete, key, func() (object, error) {
		found, err := d.find(key, version)
		if err == nil {
			d.remove(key)
		}
		return found, err
	})
	return err
}

func (d driver) RemoveAll(ctx context.Context, keys []string) error {
	_, err := send(ctx, d.Bucket, Delete, keys[0], func() (none struct{}, _ error) {
		for _, key := range keys {
			d.remove(key)
		}
		return none, nil
	})
	return err
}
