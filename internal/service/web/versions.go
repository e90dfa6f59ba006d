package web

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/url"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/zarrjournal/zarrjournal/manifest"
	"github.com/zarrjournal/zarrjournal/storage"
	"github.com/zarrjournal/zarrjournal/view/merge"
)

const (
	// A piece is read, checked and sent at a time: small enough for a core's cache, or large enough to
	// be worth a request to an object store.
	folderPiece = 256 << 10
	objectPiece = 4 << 20
)

// pin returns the view of a number, a tag or "latest", and whether the name will always mean it.
func (s *site) pin(ctx context.Context, name string) (_ *merge.View, numbered bool, err error) {
	number, err := strconv.ParseUint(name, 10, 63)
	switch numbered = err == nil; {
	case numbered:
	case name == "latest":
		number, err = s.reader.Latest(ctx)
	default:
		number, err = s.reader.History().Resolve(ctx, name)
	}
	if err != nil {
		return nil, false, err
	}
	view, err := s.reader.Pin(ctx, number)
	return view, numbered, err
}

// serveVersion answers for "<version>/<key>".
func (s *site) serveVersion(w http.ResponseWriter, r *http.Request, rest string) {
	response := &checkedResponse{ResponseWriter: w, conn: joiningConnOf(r.Context()), status: http.StatusOK, piece: folderPiece}
	if s.reader.History().Store().Traits().SlowRequests {
		response.piece = objectPiece
	}
	if err := s.serveKey(response, r, rest); err != nil {
		response.failure = err
	}
	response.finish(s.metrics.Read)
}

func (s *site) serveKey(w *checkedResponse, r *http.Request, rest string) error {
	ctx, header := r.Context(), w.Header()
	name, key, inside := strings.Cut(rest, "/")
	view, numbered, err := s.pin(ctx, name)
	if err != nil {
		return err
	}
	header.Set("Zarrjournal-Version", strconv.FormatUint(view.Base.Version, 10))
	header.Set("Cache-Control", "no-cache")
	if numbered {
		header.Set("Cache-Control", "max-age=31536000, immutable")
	}
	switch {
	case !inside:
		redirectIntoFolder(w, name)
		return nil
	case key == "" || strings.HasSuffix(key, "/"):
		return serveFolder(ctx, w, view, key)
	}
	if err := storage.CheckKey(key); err != nil {
		return err
	}
	if manifest.IsDocument(key) {
		data, found := view.Document(key)
		if !found {
			return serveAbsent(ctx, w, view, key)
		}
		sum := sha256.Sum256(data)
		serveValue(w, r, "application/json", sum[:16], bytes.NewReader(data))
		return nil
	}
	if len(view.Base.OutdatedLevels) > 0 && view.Catalog.SourceOf(view.Catalog.ArrayAbove(key)) != nil {
		return serveOutdated(w, r, view, key)
	}
	entry, err := view.Base.Entry(ctx, key)
	if err != nil {
		return err
	}
	if entry.GetObject() == nil {
		return serveAbsent(ctx, w, view, key)
	}
	object, err := view.Base.OpenObject(ctx, key, entry.Object)
	if err != nil {
		return err
	}
	defer object.Close()
	serveValue(w, r, "application/octet-stream", entry.Object.Id, io.NewSectionReader(object, 0, object.Size()))
	return nil
}

// serveOutdated serves a key of a pyramid's level, in a version whose files of it may be stale.
func serveOutdated(w http.ResponseWriter, r *http.Request, view *merge.View, key string) error {
	value, err := view.Open(r.Context(), key)
	if err != nil {
		return err
	}
	if value == nil {
		return serveAbsent(r.Context(), w, view, key)
	}
	defer value.Close()
	sum := sha256.New()
	if _, err := io.Copy(sum, io.NewSectionReader(value, 0, value.Size())); err != nil {
		return err
	}
	serveValue(w, r, "application/octet-stream", sum.Sum(nil)[:16], io.NewSectionReader(value, 0, value.Size()))
	return nil
}

func serveValue(w http.ResponseWriter, r *http.Request, contentType string, id []byte, value io.ReadSeeker) {
	// No browser renders these types, and with small chunks each header counts.
	w.Header().Del("Content-Security-Policy")
	w.Header().Del("Referrer-Policy")
	w.Header().Set("Content-Type", contentType)
	w.Header().Set("ETag", `"`+hex.EncodeToString(id)+`"`)
	if strings.Contains(r.Header.Get("Range"), ",") {
		r.Header.Del("Range") // HTTP lets several ranges be answered with the whole
	}
	http.ServeContent(w, r, "", time.Time{}, value)
}

// serveAbsent leads to the folder of the same name, if there is one outside an array: that is how
// fsspec finds a group's members.
func serveAbsent(ctx context.Context, w http.ResponseWriter, view *merge.View, key string) error {
	if view.Catalog.ArrayAbove(key) == nil {
		for _, err := range view.List(ctx, key+"/", true) {
			if err == nil {
				redirectIntoFolder(w, path.Base(key))
			}
			return err
		}
	}
	w.WriteHeader(http.StatusNotFound)
	return nil
}

// serveFolder lists the names in a folder as links.
func serveFolder(ctx context.Context, w http.ResponseWriter, view *merge.View, folder string) error {
	if _, err := storage.FolderPrefix(folder); err != nil {
		return err
	}
	var links bytes.Buffer
	for key, err := range view.List(ctx, folder, true) {
		if err != nil {
			return err
		}
		name := key[len(folder):]
		link := strings.ReplaceAll(url.PathEscape(strings.TrimSuffix(name, "/")), ":", "%3A") // or it could be a scheme
		fmt.Fprintf(&links, "<a href=\"%s\">%s</a><br>\n", html.EscapeString(link), html.EscapeString(name))
	}
	if links.Len() == 0 && folder != "" {
		w.WriteHeader(http.StatusNotFound)
		return nil
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = w.Write(append([]byte("<!doctype html>\n"), links.Bytes()...)) // only the connection can fail
	return nil
}
