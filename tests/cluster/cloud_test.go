//go:build cloud

package cluster_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/zarrjournal/zarrjournal/client"
	"github.com/zarrjournal/zarrjournal/fault"
	_ "github.com/zarrjournal/zarrjournal/storage/cloud"
	"github.com/zarrjournal/zarrjournal/tests/testservers"
	"github.com/zarrjournal/zarrjournal/zarr"
)

type service struct{ *testservers.Server }

func (v service) newLocation(*testing.T) string { return v.NewLocation() }

func TestObjectStores(t *testing.T) {
	for _, kind := range testservers.Kinds() {
		t.Run(string(kind), func(t *testing.T) {
			v := service{testservers.Start(t, kind)}
			runSuite(t, v.newLocation)
			t.Run("throttling and short bodies are never empty chunks", func(t *testing.T) {
				v.throttled(t, 2)
				v.throttled(t, 3)
			})
			t.Run("many chunks take few looks, and edits are still seen", v.fewLooks)
			t.Run("stored chunks are fetched together, whatever the cores", v.fetchedTogether)
			t.Run("a stale publisher's chunk is repaired", v.stalePublisher)
		})
	}
}

// behind returns a site whose requests go through a handler.
func (v service) behind(t *testing.T, handle func(w http.ResponseWriter, r *http.Request, forward http.Handler)) *site {
	target := must(url.Parse(v.Endpoint))(t)
	forward := &httputil.ReverseProxy{Director: func(r *http.Request) { r.URL.Scheme, r.URL.Host = target.Scheme, target.Host }} //nolint:staticcheck // it keeps the signed Host
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { handle(w, r, forward) }))
	t.Cleanup(proxy.Close)
	v.Use(t, proxy.URL)
	return newSite(t, v.newLocation)
}

// halved passes on the first half of a body, and then breaks the connection.
type halved struct{ http.ResponseWriter }

func (h halved) Write(body []byte) (int, error) {
	_, _ = h.ResponseWriter.Write(body[:len(body)/2])
	_ = http.NewResponseController(h.ResponseWriter).Flush()
	panic(http.ErrAbortHandler)
}

func (v service) throttled(t *testing.T, zarrFormat int) {
	var count atomic.Int64
	var cutNext atomic.Bool
	s := v.behind(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		// Azure's and Google's clients ask for an object's properties with a GET too.
		isChunk := r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/chunks/") && r.URL.Query().Get("alt") != "json"
		if status := map[int64]int{2: http.StatusTooManyRequests, 7: http.StatusServiceUnavailable}[count.Add(1)%10]; status != 0 {
			_, _ = io.Copy(io.Discard, r.Body)
			w.WriteHeader(status)
		} else if isChunk && cutNext.Swap(false) {
			forward.ServeHTTP(halved{w}, r)
		} else {
			forward.ServeHTTP(w, r)
		}
	})
	s.zarrFormat = zarrFormat
	open := s.open()
	s.scribble(open)
	s.compact(open)
	s.write(s.open(client.Spool()), 10, 10, 12, 12)
	cutNext.Store(true)
	version := s.compact(open)
	assert.False(t, cutNext.Swap(true), "the merge met a short body")
	assert.Equal(t, s.cells, s.readVersion(open, version))
	assert.False(t, cutNext.Load(), "the read met a short body")
	s.checkPlain()
}

func (v service) fewLooks(t *testing.T) {
	var looks atomic.Int64
	var beforeCopy atomic.Pointer[func()]
	s := v.behind(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if strings.Contains(r.URL.Path, "data.zarr/u/c/") && (r.Method == http.MethodHead || r.Method == http.MethodGet) {
			looks.Add(1)
		} else if strings.Contains(r.URL.Path, "/manifests/") && r.Method == http.MethodPut {
			if edit := beforeCopy.Swap(nil); edit != nil {
				(*edit)()
			}
		}
		forward.ServeHTTP(w, r)
	})
	open := s.open()
	require.NoError(t, open.u.Resize(s.ctx, []int64{3 * side, 3 * side}))
	fill := func(value byte) { must(open.Apply(s.ctx, open.u.PutValue(zarr.Whole(open.u.Shape()), value)))(t) }
	conflict := func(key string) {
		_, err := open.Compact(s.ctx)
		require.ErrorIs(t, err, fault.Conflict)
		require.ErrorContains(t, err, key)
		must(open.Resolve(s.ctx, client.KeepWrites))(t)
	}
	fill(1)
	s.compact(open)
	if !strings.HasPrefix(v.URL, "gs:") { // its emulator ignores a copy's conditions, so each needs a look
		assert.Zero(t, looks.Load())
		fill(2)
		beforeCopy.Store(new(func() { s.edit(2, 3, 9) }))
		conflict("u/c/2/3")
	}
	fill(3)
	s.edit(4, 5, 9)
	conflict("u/c/4/5")
	s.cells = bytes.Repeat([]byte{3}, side*side)
	s.checkPlain()
}

func (v service) fetchedTogether(t *testing.T) {
	const chunks = 16
	var armed atomic.Bool
	var fetching atomic.Int64
	all := make(chan struct{})
	s := v.behind(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		if armed.Load() && r.Method == http.MethodGet && strings.Contains(r.URL.Path, "/chunks/") {
			if fetching.Add(1) == chunks {
				close(all)
			}
			select {
			case <-all:
			case <-r.Context().Done():
			}
		}
		forward.ServeHTTP(w, r)
	})
	open := s.open()
	require.NoError(t, open.u.Resize(s.ctx, []int64{side, chunks * chunkSide}))
	must(open.Apply(s.ctx, open.u.PutValue(zarr.Whole(open.u.Shape()), 1)))(t)
	s.compact(open)
	must(open.Apply(s.ctx, open.u.PutValue(zarr.Whole([]int64{1, chunks * chunkSide}), 2)))(t)
	armed.Store(true)
	ctx, cancel := context.WithTimeout(s.ctx, time.Minute)
	defer cancel()
	must(open.Compact(ctx))(t)
	require.GreaterOrEqual(t, fetching.Load(), int64(chunks))
}

// A copy to an absent key is held up until its owner is gone and the key is absent again.
func (v service) stalePublisher(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var armed atomic.Bool
	var land func()
	s := v.behind(t, func(w http.ResponseWriter, r *http.Request, forward http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(strings.NewReader(string(body)))
		// An upload to Google names its key in the body.
		named := strings.Contains(r.URL.Path+string(body), "data.zarr/u/c/0/0")
		if r.Method == http.MethodGet || r.Method == http.MethodHead || !named || !armed.Swap(false) {
			forward.ServeHTTP(w, r)
			return
		}
		late := r.Clone(t.Context())
		land = func() { forward.ServeHTTP(httptest.NewRecorder(), late) }
		interrupt()
		<-r.Context().Done()
	})
	open := s.open()
	s.compact(open)
	corner := zarr.Box([]int64{0, 0}, []int64{chunkSide, chunkSide})
	must(open.Apply(s.ctx, open.u.PutValue(corner, 7)))(t)
	armed.Store(true)
	_, err := open.Compact(ctx)
	require.Error(t, err)
	s.close(open)

	open = s.open()
	version := must(open.Restore(s.ctx, "1", ""))(t)
	s.checkPlain()
	s.close(open)
	land()
	require.Len(t, s.list(s.files.Plain(), "u/c"), 1, "the stale chunk")

	open = s.open()
	assert.Equal(t, version, must(open.Status(s.ctx))(t).Version)
	assert.Equal(t, s.cells, s.read(open))
	s.checkPlain()
	s.close(open)

	placeChunk(s.cells, 0, 0, s.edit(0, 0, 7))
	assert.Equal(t, s.cells, s.read(s.open()), "another tool may write the same bytes")
}
