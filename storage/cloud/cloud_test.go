//go:build cloud

package cloud

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/owner"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/storage/internal/bucket"
	"github.com/zarrjournal/zarrjournal/storage/storagetest"
	"github.com/zarrjournal/zarrjournal/tests/testservers"
)

type server struct{ *testservers.Server }

func (s server) open(t *testing.T) storage.Store { return openAt(t, s.NewLocation()) }

func (s server) start(t *testing.T) storagetest.Subject { return storagetest.Start(t, s.open(t)) }

func openAt(t *testing.T, location string) storage.Store {
	store, err := storage.Open(t.Context(), location)
	require.NoError(t, err)
	return store
}

// intercept sends a test's requests through a proxy.
func (s server) intercept(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, forward http.Handler)) {
	target, err := url.Parse(s.Endpoint)
	require.NoError(t, err)
	forward := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.Out.URL.Scheme, r.Out.URL.Host = target.Scheme, target.Host
	}}
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, forward) }))
	t.Cleanup(proxy.Close)
	s.Use(t, proxy.URL)
}

func refuse(w http.ResponseWriter, r *http.Request, status int) {
	_, _ = io.Copy(io.Discard, r.Body)
	w.WriteHeader(status)
}

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func TestServices(t *testing.T) {
	for _, kind := range testservers.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			s := server{testservers.Start(t, kind)}
			t.Run("conformance", func(t *testing.T) { storagetest.Run(t, s.open) })
			t.Run("conformance through a flaky network", s.flakyNetwork)
			t.Run("short bodies", s.shortBodies)
			t.Run("refusals are not absence", s.refusals)
			t.Run("outside edits conflict", s.outsideEdits)
			t.Run("ignored conditions", s.ignoredConditions)
			t.Run("large listing", s.largeListing)
			t.Run("takeover", s.takeover)
			t.Run("options in place of the environment", s.optionsAlone)
			if kind == testservers.S3 || kind == testservers.MinIO {
				t.Run("parts", s.parts)
				t.Run("request counts", s.requestCounts)
			}
			if kind == testservers.MinIO {
				t.Run("KMS encryption", s.kms)
				t.Run("public bucket", s.publicBucket)
				t.Run("another region", s.anotherRegion)
				t.Run("profile and requester pays", s.profileAndPayer)
			}
			if kind == testservers.GCS {
				t.Run("listings without hashes", s.listingsWithoutHashes)
			}
		})
	}
}

// A fifth of the requests are refused, and a tenth are carried out but lose their reply.
func (s server) flakyNetwork(t *testing.T) {
	var count atomic.Int64
	s.intercept(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		switch count.Add(1) % 10 {
		case 2:
			refuse(w, r, http.StatusTooManyRequests)
		case 5:
			refuse(w, r, http.StatusServiceUnavailable)
		case 8:
			forward.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		default:
			forward.ServeHTTP(w, r)
		}
	})
	storagetest.Run(t, s.open)
}

func (s server) shortBodies(t *testing.T) {
	var cuts atomic.Int64
	s.intercept(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if cuts.Add(-1) < 0 {
			forward.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		forward.ServeHTTP(whole, r)
		for name, values := range whole.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	})
	store, text := s.start(t), noise(5<<20+100)
	key := store.MustPut(text).Key
	cuts.Store(2)
	assert.True(t, text == store.Text(store.Journal(), key))
	cuts.Store(2)
	assert.Equal(t, []string{key}, store.Keys(store.Journal(), "chunks"))

	cuts.Store(3)
	file, err := store.Journal().Open(t.Context(), key)
	require.NoError(t, err)
	got := make([]byte, len(text)-7)
	_, err = file.ReadAt(got, 7)
	require.NoError(t, err)
	assert.True(t, text[7:] == string(got))
}

func (s server) refusals(t *testing.T) {
	missing := openAt(t, strings.Replace(s.NewLocation(), "://", "://no-such-", 1))
	_, err := missing.Plain().Children(t.Context(), "")
	assert.ErrorIs(t, err, fault.NotFound)
	assert.NotErrorIs(t, err, fs.ErrNotExist)

	s.intercept(t, func(w http.ResponseWriter, r *http.Request, _ http.Handler) { refuse(w, r, http.StatusForbidden) })
	store := s.open(t)
	_, listErr := store.Plain().Children(t.Context(), "")
	for _, err := range append(storagetest.ReadErrors(t.Context(), store.Plain(), "c"), listErr, store.Init(t.Context())) {
		assert.ErrorIs(t, err, fault.Denied)
		assert.NotErrorIs(t, err, fs.ErrNotExist)
	}
}

func (s server) outsideEdits(t *testing.T) {
	store := s.start(t)
	ctx, publisher, late := t.Context(), store.MustStage("1"), store.MustPut("ours").Key
	old := store.MustPublish(publisher, "c", "old", nil)
	edit := store.MustPublish(publisher, "c", "edit", &old)
	for i, err := range []error{
		publisher.Publish(ctx, late, "c", &old), publisher.Publish(ctx, late, "c", nil), publisher.Publish(ctx, late, "removed", &old),
		publisher.Unpublish(ctx, "c", &old), publisher.Unpublish(ctx, "c", nil),
	} {
		assert.ErrorIs(t, err, fault.Conflict, i)
	}
	now, err := store.Plain().Stat(ctx, "c")
	require.NoError(t, err)
	assert.Equal(t, edit, now)
}

func (s server) ignoredConditions(t *testing.T) {
	s.intercept(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		r.URL.RawQuery = strings.Replace(r.URL.RawQuery, "ifGenerationMatch", "ignored", 1)
		switch { // The header is signed, so the proxy answers for the service.
		case r.Header.Get("If-None-Match") == "":
			forward.ServeHTTP(w, r)
		case r.Header.Get("X-Ms-Copy-Source") != "":
			w.Header().Set("X-Ms-Copy-Status", "success")
			refuse(w, r, http.StatusAccepted)
		default:
			refuse(w, r, http.StatusCreated)
		}
	})
	store := s.open(t)
	assert.ErrorIs(t, store.Init(t.Context()), fault.Unsupported)
	assert.Empty(t, storagetest.Subject{Store: store, T: t}.Keys(store.Journal(), ""))
}

func (s server) largeListing(t *testing.T) {
	subject := s.start(t)
	want := []string{"a-b/c", "a.b"}
	for i := range 1100 {
		want = append(want, fmt.Sprintf("a/%04d", i))
	}
	want = append(want, "a0")
	var writers sync.WaitGroup
	for first := range 8 {
		writers.Go(func() {
			for i := first; i < len(want); i += 8 {
				_, err := subject.Put(t.Context(), want[i], bytes.NewReader(nil))
				assert.NoError(t, err)
			}
		})
	}
	writers.Wait()
	assert.Equal(t, want, subject.Keys(subject.Journal(), ""))
	children, err := subject.Journal().Children(t.Context(), "")
	require.NoError(t, err)
	assert.Equal(t, []string{"a-b/", "a.b", "a/", "a0"}, children)
}

func (s server) takeover(t *testing.T) {
	t.Setenv("XDG_STATE_HOME", t.TempDir())
	ctx, store := t.Context(), s.start(t).Store
	first, err := owner.Claim(ctx, store, owner.Options{Lease: 100 * time.Millisecond})
	require.NoError(t, err)
	first.Abandon()
	_, err = owner.Claim(ctx, store, owner.Options{LogDir: t.TempDir(), Force: true})
	assert.ErrorContains(t, err, first.LogDir())
	second, err := owner.Claim(ctx, store, owner.Options{Force: true})
	require.NoError(t, err)
	assert.ErrorIs(t, first.Check(), fault.Unavailable)
	assert.ErrorIs(t, first.Publisher().Unpublish(ctx, "c", nil), fault.Unavailable)
	require.NoError(t, second.Release(ctx))
	record, err := owner.Find(ctx, store)
	require.NoError(t, err)
	assert.Nil(t, record)
}

func (s server) parts(t *testing.T) {
	const limit = 5 << 20
	var large atomic.Bool
	s.intercept(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if large.Load() && r.Header.Get("X-Amz-Copy-Source") != "" && !r.URL.Query().Has("uploadId") {
			refuse(w, r, http.StatusBadRequest) // as S3 does past its limit
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	store, err := open(t.Context(), "s3", func(ctx context.Context, name string, given *settings, transport *http.Transport) (bucket.Driver, error) {
		driver, err := connectS3(ctx, name, given, transport)
		require.NoError(t, err)
		driver.(*s3Bucket).singleLimit, driver.(*s3Bucket).partSize = limit, limit
		return driver, nil
	}, s.NewLocation(), nil)
	require.NoError(t, err)
	subject, text := storagetest.Start(t, store), noise(2*limit+3)
	large.Store(true)
	publisher := subject.MustStage("1")
	info := subject.MustPublish(publisher, "shard", text, nil)
	assert.ErrorIs(t, publisher.Publish(t.Context(), subject.MustPut(text+"!").Key, "shard", nil), fault.Conflict)
	require.NoError(t, subject.Keep(t.Context(), info, "kept/1"))
	assert.True(t, text == subject.Text(subject.Journal(), "kept/1"))
}

func (s server) requestCounts(t *testing.T) {
	var requests atomic.Int64
	s.intercept(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		requests.Add(1)
		forward.ServeHTTP(w, r)
	})
	store := s.start(t)
	requests.Store(0)
	file, err := store.Journal().Open(t.Context(), store.MustPut("chunk").Key)
	require.NoError(t, err)
	_, err = file.ReadAt(make([]byte, 5), 0)
	require.NoError(t, err)
	assert.EqualValues(t, 2, requests.Load(), "one to write and one to read")
}

func TestLocations(t *testing.T) {
	t.Setenv("STORAGE_EMULATOR_HOST", "127.0.0.1:1") // opening makes no request
	assert.Equal(t, "gs://bucket/a b/data.zarr", openAt(t, "GS://bucket//a b/data.zarr/").Location())
	for _, location := range []string{"gs://", "gs://bucket", "gs://bucket/", "gs://bucket/../x", "gs://bucket/x?key=secret", "gs://user:secret@bucket/x"} {
		_, err := storage.Open(t.Context(), location)
		require.ErrorIs(t, err, fault.Invalid, location)
		assert.NotContains(t, err.Error(), "secret")
	}
}
