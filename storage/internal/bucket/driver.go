// Package bucket is a [storage.Store] in an object store: all of it but the requests, which a [Driver]
// makes. It links no cloud's client, so a simulation can run it too.
package bucket

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"strings"
)

// Driver makes one attempt at each request, and returns the service's own errors.
type Driver interface {
	Stat(ctx context.Context, key string) (Object, error)
	// Get reads a version, or any if that is "". The object has the whole size, and its stamp may be "".
	Get(ctx context.Context, key, version string, part Span) (io.ReadCloser, Object, error)
	// List returns one page and the token of the next, if any. Folders end in the delimiter.
	List(ctx context.Context, prefix, delimiter, token string) ([]Object, string, error)
	Put(ctx context.Context, key string, data *Upload, when Condition) (Object, error)
	// Copy needs only the source's key, and pins its version if that is given. The copy carries the
	// stamp that source.Carried gives, or else whichever the source does.
	Copy(ctx context.Context, source Object, key string, when Condition) error
	Remove(ctx context.Context, key, version string) error
	// Reply returns the HTTP status and the service's code of an error, or 0 if no reply came.
	Reply(err error) (status int, code string)
	Quirks() Quirks
}

// CarriedStamp names the field of an object's metadata in which it carries its stamp from copy to copy.
// A service's own stamp is not enough: under KMS encryption, S3 gives the same bytes a new ETag each time.
const CarriedStamp = "zarrjournalstamp"

// Redirected is the code that Reply gives a failure from which the driver has learnt where to send the request.
const Redirected = "Redirected"

// Object is one version of a key, or a folder in a listing.
type Object struct {
	Key  string
	Size int64
	// Stamp is the service's own: the MD5 if it tells that, or else the version.
	Stamp string
	// Carried is the stamp in the object's metadata, if the reply shows it.
	Carried string
	// Version is what conditions name: an ETag or a generation.
	Version string
}

// Condition limits a change to when the key is absent, or has a version. The zero value is no condition.
type Condition struct {
	Absent  bool
	Version string
}

// Quirks are what a driver knows about its service without a request.
type Quirks struct {
	// Flat says that the service has keys and no folders, so it lists in byte order and shows no empty folder.
	Flat bool
	// Unsigned says that the driver has no credentials.
	Unsigned bool
}

// Span is a range of bytes. The zero value is the whole object.
type Span struct{ Offset, Length int64 }

// Header returns the value of the Range header, or "" for none.
func (s Span) Header() string {
	if s.Length == 0 {
		return ""
	}
	return fmt.Sprintf("bytes=%d-%d", s.Offset, s.Offset+s.Length-1)
}

// WholeSize returns an object's size from the reply to a read, and checks that the reply starts where it should.
func (s Span) WholeSize(contentRange string, contentLength int64) (int64, error) {
	if contentRange == "" && s.Offset == 0 && contentLength >= 0 {
		return contentLength, nil
	}
	served, total, _ := strings.Cut(contentRange, "/")
	size, err := strconv.ParseInt(total, 10, 64)
	if err != nil || size < 0 || !strings.HasPrefix(served, fmt.Sprintf("bytes %d-", s.Offset)) {
		return 0, fmt.Errorf("the reply to %q has the range %q and the length %d", s.Header(), contentRange, contentLength)
	}
	return size, nil
}
