// Package cloud keeps stores in S3, Google Cloud Storage and Azure Blob Storage. Importing it makes
// [storage.Open] accept s3://, gs:// and azblob:// URLs, as in s3://bucket/path/data.zarr.
//
// Credentials and endpoints come from each cloud's usual settings, such as AWS_PROFILE, AWS_REGION and
// AWS_ENDPOINT_URL; GOOGLE_APPLICATION_CREDENTIALS and STORAGE_EMULATOR_HOST; and
// AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_ACCOUNT.
//
// gocloud.dev finds those settings. Requests go through each service's own client, because the
// portable layer rewrites some keys, which other Zarr readers would then miss, has no conditions on
// copies and deletes, and takes some refusals for absent keys.
package cloud

import (
	"context"
	"io"
	"net/http"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
)

// parallel hides a request's latency, and stays within every service's rate for one prefix.
const parallel = 64

func init() {
	for scheme, connect := range map[string]connector{"s3": connectS3, "gs": connectGCS, "azblob": connectAzure} {
		storage.Register(scheme, func(ctx context.Context, location string) (storage.Store, error) {
			return open(ctx, scheme, connect, location)
		})
	}
}

type connector func(ctx context.Context, name string, transport *http.Transport) (bucket, error)

// object is one version of a key, or a folder in a listing.
type object struct {
	key   string
	size  int64
	stamp string
	// version is what conditions name: an ETag or a generation.
	version string
}

// condition limits a change to when the key is absent, or has a version. The zero value is no condition.
type condition struct {
	absent  bool
	version string
}

// bucket makes one attempt at each request, and returns the service's own errors.
type bucket interface {
	stat(ctx context.Context, key string) (object, error)
	// get reads a version, or any if that is "". The object has the whole size, and its stamp may be "".
	get(ctx context.Context, key, version string, part span) (io.ReadCloser, object, error)
	// list returns one page and the token of the next, if any. Folders end in the delimiter.
	list(ctx context.Context, prefix, delimiter, token string) ([]object, string, error)
	put(ctx context.Context, key string, data *upload, onlyIfAbsent bool) (object, error)
	// copy needs only the source's key, and pins its version if that is given.
	copy(ctx context.Context, source object, key string, when condition) error
	remove(ctx context.Context, key, version string) error
	// reply returns the HTTP status and the service's code of an error, or 0 if no reply came.
	reply(err error) (status int, code string)
	quirks() quirks
}

type quirks struct {
	// stampIsVersion saves the request that finds the version of a stamp.
	stampIsVersion bool
	// sorted says that listings come in byte order. Services with real folders walk those instead.
	sorted bool
	// copiesBlindly marks an emulator that ignores conditions on a copy.
	copiesBlindly bool
}

func open(ctx context.Context, scheme string, connect connector, location string) (storage.Store, error) {
	_, rest, _ := strings.Cut(location, "://")
	if before, _, found := strings.Cut(rest, "?"); found { // what follows may be a secret
		return nil, fault.Invalid.Errorf("%s://%s has a query: give settings in the cloud's usual environment variables", scheme, before)
	}
	name, prefix, _ := strings.Cut(rest, "/")
	if strings.ContainsAny(name, "@:") {
		return nil, fault.Invalid.Errorf("a %s:// URL starts with a bucket: give credentials and endpoints in the cloud's usual environment variables", scheme)
	}
	prefix = strings.Join(strings.FieldsFunc(prefix, func(r rune) bool { return r == '/' }), "/")
	if name == "" || prefix == "" {
		return nil, fault.Invalid.Errorf("%s needs a bucket and a path, as in %s://bucket/data.zarr, since the journal goes beside the store", location, scheme)
	}
	if err := storage.CheckKey(prefix); err != nil {
		return nil, err
	}
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true}
	keepConnections(transport)
	// Clients refresh their credentials under this context, long after Open.
	native, err := connect(context.WithoutCancel(ctx), name, transport)
	if err != nil {
		return nil, fault.Denied.Errorf("cannot connect to %s://%s; check the cloud's credentials and settings: %w", scheme, name, err)
	}
	service := &service{bucket: native, url: scheme + "://" + name + "/"}
	return &store{
		service: service, transport: transport,
		plain:   &area{service: service, prefix: prefix + "/", sortLimit: sortLimit},
		journal: &area{service: service, prefix: prefix + storage.JournalSuffix + "/", sortLimit: sortLimit},
	}, nil
}

func keepConnections(transport *http.Transport) {
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 4*parallel, 4*parallel
	transport.IdleConnTimeout = attemptTime
}

// unlessZero returns a pointer to a value, or nil for the zero value, as the clients' optional fields want.
func unlessZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// valueOf is the reverse of unlessZero.
func valueOf[T any](pointer *T) (value T) {
	if pointer != nil {
		value = *pointer
	}
	return value
}

func quoted(etag string) string {
	if etag == "" {
		return ""
	}
	return `"` + etag + `"`
}

func unquoted(etag string) string { return strings.Trim(etag, `"`) }
