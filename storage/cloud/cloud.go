// Package cloud keeps stores in S3, Google Cloud Storage and Azure Blob Storage. Importing it makes
// [storage.Open] accept s3://, gs:// and azblob:// URLs, as in s3://bucket/path/data.zarr.
//
// Credentials and endpoints come from the [storage.Options], or else from each cloud's usual settings,
// such as AWS_PROFILE, AWS_REGION and AWS_ENDPOINT_URL; GOOGLE_APPLICATION_CREDENTIALS and
// STORAGE_EMULATOR_HOST; and AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_ACCOUNT. Where there are no
// credentials at all, requests go unsigned, which reads a public bucket.
//
// This package holds only the requests, in each service's own client. What a store does with them is
// the same in every cloud, and lies in storage/internal/bucket.
package cloud

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"time"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/internal/bucket"
)

func init() {
	for scheme, connect := range map[string]connector{"s3": connectS3, "gs": connectGCS, "azblob": connectAzure} {
		storage.Register(scheme, func(ctx context.Context, location string, options storage.Options) (storage.Store, error) {
			return open(ctx, scheme, connect, location, options)
		})
	}
}

type connector func(ctx context.Context, name string, given *settings, transport *http.Transport) (bucket.Driver, error)

func open(ctx context.Context, scheme string, connect connector, location string, options storage.Options) (storage.Store, error) {
	_, rest, _ := strings.Cut(location, "://")
	if before, _, found := strings.Cut(rest, "?"); found { // what follows may be a secret
		return nil, fault.Invalid.Errorf("%s://%s has a query: give settings as storage options, or in the cloud's usual environment variables", scheme, before)
	}
	name, prefix, _ := strings.Cut(rest, "/")
	if strings.ContainsAny(name, "@:") {
		return nil, fault.Invalid.Errorf("a %s:// URL starts with a bucket: give credentials and endpoints as storage options, or in the cloud's usual environment variables", scheme)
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
	driver, err := connect(context.WithoutCancel(ctx), name, newSettings(scheme, options), transport)
	if errors.Is(err, fault.Invalid) {
		return nil, err
	}
	if err != nil { // not wrapped, since a missing credentials file must not match fs.ErrNotExist
		return nil, fault.Denied.Errorf("cannot connect to %s://%s; check the cloud's credentials and settings: %s", scheme, name, err.Error())
	}
	return bucket.Open(bucket.Config{Driver: driver, URL: scheme + "://" + name + "/", Disconnect: transport.CloseIdleConnections}, prefix), nil
}

func keepConnections(transport *http.Transport) {
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 4*bucket.Parallel, 4*bucket.Parallel
	transport.IdleConnTimeout = time.Minute
}

// carrying returns the metadata of an object that carries a stamp.
func carrying(stamp string) map[string]string {
	if stamp == "" {
		return nil
	}
	return map[string]string{bucket.CarriedStamp: stamp}
}

func ifMatch(when bucket.Condition) *string { return unlessZero(quoted(when.Version)) }

func ifNoneMatch(when bucket.Condition) *string {
	if when.Absent {
		return new("*")
	}
	return nil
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
