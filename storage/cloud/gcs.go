package cloud

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"os"
	"strconv"
	"strings"

	"gocloud.dev/gcp"
	"google.golang.org/api/googleapi"
	"google.golang.org/api/option"
	gcs "google.golang.org/api/storage/v1"
)

// gcsBucket uses the JSON API's client. The larger one links in gRPC's service mesh, which slows every start.
type gcsBucket struct {
	objects  *gcs.ObjectsService
	name     string
	emulated bool
}

func connectGCS(ctx context.Context, name string, transport *http.Transport) (bucket, error) {
	client := &http.Client{Transport: asStored{transport}}
	var options []option.ClientOption
	emulator := os.Getenv("STORAGE_EMULATOR_HOST")
	if emulator != "" {
		if !strings.Contains(emulator, "://") {
			emulator = "http://" + emulator
		}
		options = append(options, option.WithEndpoint(strings.TrimSuffix(emulator, "/")+"/storage/v1/"))
	} else {
		credentials, err := gcp.DefaultCredentials(ctx)
		if err != nil {
			return nil, err
		}
		authorized, err := gcp.NewHTTPClient(client.Transport, credentials.TokenSource)
		if err != nil {
			return nil, err
		}
		client = &authorized.Client
	}
	service, err := gcs.NewService(ctx, append(options, option.WithHTTPClient(client))...)
	if err != nil {
		return nil, err
	}
	return &gcsBucket{objects: service.Objects, name: name, emulated: emulator != ""}, nil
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

func (b *gcsBucket) quirks() quirks { return quirks{sorted: true, copiesBlindly: b.emulated} }

func (b *gcsBucket) reply(err error) (status int, code string) {
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		return reply.Code, ""
	}
	return 0, ""
}

func hexOfBase64(encoded string) string {
	raw, _ := base64.StdEncoding.DecodeString(encoded)
	return hex.EncodeToString(raw)
}

func gcsObject(found *gcs.Object, err error) (object, error) {
	if err != nil {
		return object{}, err
	}
	generation := strconv.FormatInt(found.Generation, 10)
	return object{key: found.Name, size: int64(found.Size), stamp: cmp.Or(hexOfBase64(found.Md5Hash), generation), version: generation}, nil
}

// onlyIf applies a condition through a call's setter. The generation of an absent key is 0.
func onlyIf[Call any](when condition, set func(generation int64) Call) {
	if when != (condition{}) {
		generation, _ := strconv.ParseInt(when.version, 10, 64)
		set(generation)
	}
}

func (b *gcsBucket) stat(ctx context.Context, key string) (object, error) {
	return gcsObject(b.objects.Get(b.name, key).Context(ctx).Do())
}

func (b *gcsBucket) get(ctx context.Context, key, version string, part span) (io.ReadCloser, object, error) {
	call := b.objects.Get(b.name, key).Context(ctx)
	onlyIf(condition{version: version}, call.IfGenerationMatch)
	if part.length > 0 {
		call.Header().Set("Range", part.header())
	}
	response, err := call.Download()
	if err != nil {
		return nil, object{}, err
	}
	found := object{key: key, version: response.Header.Get("X-Goog-Generation")}
	for sum := range strings.SplitSeq(strings.Join(response.Header.Values("X-Goog-Hash"), ","), ",") {
		if md5, ok := strings.CutPrefix(strings.TrimSpace(sum), "md5="); ok {
			found.stamp = hexOfBase64(md5)
		}
	}
	length := response.ContentLength
	if stored, err := strconv.ParseInt(response.Header.Get("X-Goog-Stored-Content-Length"), 10, 64); err == nil {
		length = stored
	}
	if found.size, err = part.wholeSize(response.Header.Get("Content-Range"), length); err != nil {
		return nil, object{}, errors.Join(err, response.Body.Close())
	}
	return response.Body, found, nil
}

func (b *gcsBucket) list(ctx context.Context, prefix, delimiter, token string) (page []object, next string, err error) {
	out, err := b.objects.List(b.name).Prefix(prefix).Delimiter(delimiter).PageToken(token).
		Fields("nextPageToken", "prefixes", "items(name,size,md5Hash,generation)").Context(ctx).Do()
	if err != nil {
		return nil, "", err
	}
	for _, item := range out.Items {
		found, _ := gcsObject(item, nil)
		page = append(page, found)
	}
	for _, folder := range out.Prefixes {
		page = append(page, object{key: folder})
	}
	return page, out.NextPageToken, nil
}

func (b *gcsBucket) put(ctx context.Context, key string, data *upload, onlyIfAbsent bool) (object, error) {
	call := b.objects.Insert(b.name, &gcs.Object{Name: key, Md5Hash: data.md5Base64()}).
		Media(data.reader(), googleapi.ChunkSize(0), googleapi.ContentType("application/octet-stream"))
	onlyIf(condition{absent: onlyIfAbsent}, call.IfGenerationMatch)
	return gcsObject(call.Context(ctx).Do())
}

func (b *gcsBucket) copy(ctx context.Context, source object, key string, when condition) error {
	call := b.objects.Rewrite(b.name, source.key, b.name, key, &gcs.Object{}).Context(ctx)
	onlyIf(when, call.IfGenerationMatch)
	onlyIf(condition{version: source.version}, call.IfSourceGenerationMatch)
	for {
		progress, err := call.Do()
		if err != nil || progress.Done {
			return err
		}
		call.RewriteToken(progress.RewriteToken)
	}
}

func (b *gcsBucket) remove(ctx context.Context, key, version string) error {
	call := b.objects.Delete(b.name, key).Context(ctx)
	onlyIf(condition{version: version}, call.IfGenerationMatch)
	return call.Do()
}
