package server

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/server/api"
	"github.com/canaryq/canaryq/internal/server/console"
	"github.com/canaryq/canaryq/internal/server/memory"
)

func (s *Server) handler() http.Handler {
	bounded := http.NewServeMux()
	api.Mount(bounded, s.service, s.Version)
	console.Mount(bounded, s.service, s.URL, s.workflows())
	mux := http.NewServeMux()
	mux.Handle("/", memory.NewBudget().Handler(bounded, func(w http.ResponseWriter, err error) {
		api.WriteProblem(w, http.StatusTooManyRequests, err.Error())
	}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if s.service.DB.Ping(r.Context()) != nil {
			http.Error(w, "PostgreSQL does not answer", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return withSecurityHeaders(underPrefix(cmp.Or(s.URL, &url.URL{}).Path, mux))
}

// workflows is the address of the namespace's workflows in Temporal's web UI, or empty if that is not known.
func (s *Server) workflows() string {
	var base string
	host, _, _ := net.SplitHostPort(s.Temporal.HostPort)
	switch {
	case s.TemporalUI != nil:
		base = s.TemporalUI.String()
	case strings.HasSuffix(host, ".tmprl.cloud"), strings.HasSuffix(host, ".api.temporal.io"):
		base = "https://cloud.temporal.io"
	case s.Temporal.HostPort == client.DefaultHostPort:
		base = "http://localhost:8233"
	default:
		return ""
	}
	return base + "/namespaces/" + url.PathEscape(s.Temporal.Namespace) + "/workflows"
}

// underPrefix also serves under the path of CANARYQ_API_URL, for a proxy that passes it on.
// Every link is relative, so a proxy that strips its prefix needs no setting.
func underPrefix(prefix string, handler http.Handler) http.Handler {
	// These would be taken for the prefix behind a proxy that has stripped it.
	if prefix == "" || slices.Contains([]string{"/jobs", "/queues", "/audit", "/v1"}, prefix) {
		return handler
	}
	stripped := http.StripPrefix(prefix, handler)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == prefix:
			http.Redirect(w, r, prefix+"/", http.StatusFound)
		case strings.HasPrefix(r.URL.Path, prefix+"/"):
			stripped.ServeHTTP(w, r)
		default:
			handler.ServeHTTP(w, r)
		}
	})
}

// withSecurityHeaders keeps every answer out of caches and frames, and lets a page load nothing but this server's own files.
func withSecurityHeaders(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy",
			"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
				"form-action 'self'; base-uri 'self'; frame-ancestors 'none'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		handler.ServeHTTP(w, r)
	})
}
