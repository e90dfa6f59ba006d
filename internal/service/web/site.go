package web

import (
	"embed"
	"encoding/json"
	"io/fs"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"net/url"
	"strings"

	"github.com/zarrjournal/zarrjournal/fault"
	"github.com/zarrjournal/zarrjournal/internal/service/metrics"
	"github.com/zarrjournal/zarrjournal/internal/service/server"
)

const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

//go:embed page
var embedded embed.FS

// site is what lies behind the secret.
type site struct {
	advise  func(error) error
	secret  string
	reader  *server.Reader
	metrics *metrics.Metrics
	surveys *surveys
	tallies *tallies
	routes  http.Handler
}

func newSite(secret string, reader *server.Reader, options Options) *site {
	s := &site{secret: secret, reader: reader, metrics: options.Metrics, advise: options.Advise, surveys: newSurveys(), tallies: newTallies()}
	routes := http.NewServeMux()
	page, _ := fs.Sub(embedded, "page") // the name is valid
	routes.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", pagePolicy)
		http.FileServerFS(page).ServeHTTP(w, r)
	})
	routes.Handle("/api/status", answer(s.status))
	routes.Handle("/api/history", answer(s.history))
	routes.Handle("/api/arrays", answer(s.arrays))
	routes.Handle("/api/tallies", answer(s.tally))
	routes.Handle("/api/array", s.about(s.array))
	routes.Handle("/api/map", s.about(s.coverage))
	routes.Handle("/api/slice", s.about(slice))
	if options.Profiles {
		routes.HandleFunc("/debug/pprof/", pprof.Index)
		routes.HandleFunc("/debug/pprof/profile", pprof.Profile)
		routes.HandleFunc("/debug/pprof/trace", pprof.Trace)
	}
	s.routes = http.StripPrefix("/"+secret, routes)
	return s
}

// serve answers a request whose path, after the secret and a slash, is rest.
func (s *site) serve(w http.ResponseWriter, r *http.Request, rest string) {
	if rest, ok := strings.CutPrefix(rest, "v/"); ok {
		s.serveVersion(w, r, rest)
	} else if r.URL.Path == "/"+s.secret {
		redirectIntoFolder(w, s.secret)
	} else {
		s.routes.ServeHTTP(w, r)
	}
}

// redirectIntoFolder is relative, so that it works behind a proxy that adds a prefix.
func redirectIntoFolder(w http.ResponseWriter, name string) {
	w.Header().Set("Location", "./"+url.PathEscape(name)+"/")
	w.WriteHeader(http.StatusTemporaryRedirect)
}

// answer serves a function's result as JSON.
func answer(result func(*http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		value, err := result(r)
		if err != nil {
			fail(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(value) // only the connection can fail
	}
}

// judge returns the status for an error, and logs one that is not the client's doing.
func judge(err error) int {
	switch fault.KindOf(err) {
	case fault.Invalid, fault.OutOfBounds, fault.Unsupported:
		return http.StatusBadRequest
	case fault.NotFound:
		return http.StatusGone
	case fault.Unavailable, fault.Canceled:
		return http.StatusServiceUnavailable
	}
	slog.Error("a read over HTTP failed", "cause", err)
	return http.StatusInternalServerError
}

// fail sends an error, and returns its status.
func fail(w http.ResponseWriter, err error) int {
	status := judge(err)
	for _, name := range []string{"Content-Range", "ETag"} {
		w.Header().Del(name)
	}
	w.Header().Set("Cache-Control", "no-store")
	http.Error(w, err.Error(), status)
	return status
}
