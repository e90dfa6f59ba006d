package storage

import (
	"context"
	"net/url"
	"regexp"
	"strings"
	"sync"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage/vfs"
)

// JournalSuffix turns a store's location into that of its journal.
const JournalSuffix = ".journal"

// Opener opens the store at a URL.
type Opener func(ctx context.Context, location string, options Options) (Store, error)

var (
	openers   sync.Map // by scheme
	urlScheme = regexp.MustCompile(`^([A-Za-z][A-Za-z0-9+.-]*)://`)
	// flattenedURL is what a library for paths makes of a bucket's URL.
	flattenedURL = regexp.MustCompile(`(?:^|/)(s3|gs|azblob):/+(.*)`)
)

// Register makes Open accept a URL scheme. Importing package storage/cloud registers the object stores.
func Register(scheme string, open Opener) { openers.Store(scheme, open) }

// Open opens the store at a path, a file:// URL or an object store's URL. It creates nothing.
func Open(ctx context.Context, location string) (Store, error) { return OpenWith(ctx, location, nil) }

// IsBucket reports whether a location is an object store's URL.
func IsBucket(location string) bool {
	match := urlScheme.FindStringSubmatch(location)
	return match != nil && !strings.EqualFold(match[1], "file")
}

// OpenWith is [Open] with settings for a bucket.
func OpenWith(ctx context.Context, location string, options Options) (Store, error) {
	match := urlScheme.FindStringSubmatch(location)
	if flat := flattenedURL.FindStringSubmatch(location); match == nil && flat != nil {
		return nil, fault.Invalid.Errorf("%s names a local folder called %q: for the bucket, give %s://%s as a string, since a path such as pathlib's drops one slash",
			location, flat[1]+":", flat[1], flat[2])
	}
	if len(options) > 0 && !IsBucket(location) {
		return nil, fault.Invalid.Errorf("%s is a folder, and storage options are for buckets: leave them out", location)
	}
	if match == nil {
		return OpenFolder(vfs.OS, location)
	}
	scheme := strings.ToLower(match[1])
	if open, ok := openers.Load(scheme); ok {
		return open.(Opener)(ctx, location, options)
	}
	switch scheme {
	case "file":
		return openFileURL(location[len(match[0]):])
	case "s3", "gs", "azblob":
		return nil, fault.Unsupported.Errorf("this program was built without %s:// stores: import github.com/zarrjournal/zarrjournal/storage/cloud", scheme)
	}
	return nil, fault.Unsupported.Errorf("cannot open a %s:// store: give a path, or a file://, s3://, gs:// or azblob:// URL", scheme)
}

func openFileURL(hostAndPath string) (Store, error) {
	host, escaped, _ := strings.Cut(hostAndPath, "/")
	name, err := url.PathUnescape(escaped)
	if err != nil || host != "" && host != "localhost" {
		return nil, fault.Invalid.Errorf("file://%s is not a URL of a local folder: write file:///absolute/path, or just the path", hostAndPath)
	}
	return OpenFolder(vfs.OS, "/"+name)
}
