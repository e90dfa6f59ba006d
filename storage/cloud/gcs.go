package cloud

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"google.golang.org/api/googleapi"
	gcs "google.golang.org/api/storage/v1"

	"github.com/zarrjournal/zarrjournal/storage/internal/bucket"
)

// gcsBucket uses the JSON API's client. The larger one links in gRPC's service mesh, which slows every start.
type gcsBucket struct {
	objects  *gcs.ObjectsService
	name     string
	unsigned bool
}

// asStored keeps the service from unpacking an object that was stored packed, and ignoring the range.
type asStored struct{ http.RoundTripper }

func (t asStored) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Query().Get("alt") == "media" {
		request = request.Clone(request.Context())
		request.Header.Set("Accept-Encoding", "gzip")
	}
	return t.RoundTripper.RoundTrip(request)
}

func (b *gcsBucket) Quirks() bucket.Quirks { return bucket.Quirks{Flat: true, Unsigned: b.unsigned} }

func (b *gcsBucket) Reply(err error) (status int, code string) {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		return reply.Code, ""
	}
	return 0, ""
}

func hexOfBase64(encoded string) string {
	raw, _ := base64.StdEncoding.DecodeString(encoded)
	return hex.EncodeToString(raw)
}

func gcsObject(found *gcs.Object, err error) (bucket.Object, error) {
	if err != nil {
		return bucket.Object{}, err
	}
	generation := strconv.FormatInt(found.Generation, 10)
	return bucket.Object{
		Key: found.Name, Size: int64(found.Size), Version: generation,
		// A listing has no hashes of objects under a customer-managed key.
		Stamp: cmp.Or(hexOfBase64(found.Md5Hash), generation), Carried: found.Metadata[bucket.CarriedStamp],
	}, nil
}

// onlyIf applies a condition through a call's setter. The generation of an absent key is 0.
func onlyIf[Call any](when bucket.Condition, set func(generation int64) Call) {
	if when != (bucket.Condition{}) {
		generation, _ := strconv.ParseInt(when.Version, 10, 64)
		set(generation)
	}
}

func (b *gcsBucket) Stat(ctx context.Context, key string) (bucket.Object, error) {
	return gcsObject(b.objects.Get(b.name, key).Context(ctx).Do())
}

func (b *gcsBucket) Get(ctx context.Context, key, version string, part bucket.Span) (io.ReadCloser, bucket.Object, error) {
	call := b.objects.Get(b.name, key).Context(ctx)
	onlyIf(bucket.Condition{Version: version}, call.IfGenerationMatch)
	if part.Length > 0 {
		call.Header().Set("Range", part.Header())
	}
	response, err := call.Download()
	if err != nil {
		return nil, bucket.Object{}, err
	}
	found := bucket.Object{Key: key, Version: response.Header.Get("X-Goog-Generation")}
	for sum := range strings.SplitSeq(strings.Join(response.Header.Values("X-Goog-Hash"), ","), ",") {
		if md5, ok := strings.CutPrefix(strings.TrimSpace(sum), "md5="); ok {
			found.Stamp = hexOfBase64(md5)
		}
	}
	length := response.ContentLength
	if stored, err := strconv.ParseInt(response.Header.Get("X-Goog-Stored-Content-Length"), 10, 64); err == nil {
		length = stored
	}
	if found.Size, err = part.WholeSize(response.Header.Get("Content-Range"), length); err != nil {
		return nil, bucket.Object{}, errors.Join(err, response.Body.Close())
	}
	return response.Body, found, nil
}

func (b *gcsBucket) List(ctx context.Context, prefix, delimiter, token string) (page []bucket.Object, next string, err error) {
	out, err := b.objects.List(b.name).Prefix(prefix).Delimiter(delimiter).PageToken(token).
		Fields("nextPageToken", "prefixes", "items(name,size,md5Hash,generation,metadata)").Context(ctx).Do()
	if err != nil {
		return nil, "", err
	}
	for _, item := range out.Items {
		found, _ := gcsObject(item, nil)
		page = append(page, found)
	}
	for _, folder := range out.Prefixes {
		page = append(page, bucket.Object{Key: folder})
	}
	return page, out.NextPageToken, nil
}

func (b *gcsBucket) Put(ctx context.Context, key string, data *bucket.Upload, when bucket.Condition) (bucket.Object, error) {
	call := b.objects.Insert(b.name, &gcs.Object{Name: key, Md5Hash: data.MD5Base64(), Metadata: carrying(data.Stamp())}).
		Media(data.Reader(), googleapi.ChunkSize(0), googleapi.ContentType("application/octet-stream"))
	onlyIf(when, call.IfGenerationMatch)
	return gcsObject(call.Context(ctx).Do())
}

// Copy leaves the metadata as it is, which says how the object is packed. The MD5 is the stamp here, and a copy keeps it.
func (b *gcsBucket) Copy(ctx context.Context, source bucket.Object, key string, when bucket.Condition) error {
	call := b.objects.Rewrite(b.name, source.Key, b.name, key, &gcs.Object{}).Context(ctx)
	onlyIf(when, call.IfGenerationMatch)
	onlyIf(bucket.Condition{Version: source.Version}, call.IfSourceGenerationMatch)
	for {
		progress, err := call.Do()
		if err != nil || progress.Done {
			return err
		}
		call.RewriteToken(progress.RewriteToken)
	}
}

func (b *gcsBucket) Remove(ctx context.Context, key, version string) error {
	call := b.objects.Delete(b.name, key).Context(ctx)
	onlyIf(bucket.Condition{Version: version}, call.IfGenerationMatch)
	return call.Do()
}
