// Package server assembles and runs `canaryq serve`: the HTTP API and the console.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"

	"github.com/canaryq/canaryq/internal/access"
	"github.com/canaryq/canaryq/internal/api"
	"github.com/canaryq/canaryq/internal/console"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store"
)

const (
	shutdownGrace = 10 * time.Second
	mostWaits     = 1000
)

// Options configure a [Server].
type Options struct {
	Config
	DatabaseURL string
	Temporal    client.Options
	// Queue is meant where a request names none.
	Queue   string
	Version string
	Logger  *slog.Logger
}

// A Server listens from [New] on, and answers once it runs.
type Server struct {
	Options
	tokens   access.Tokens
	desk     *operate.Desk
	listener net.Listener
}

// New checks the settings and the database, and takes the address. It does not need Temporal to be up.
func New(ctx context.Context, options Options) (s *Server, err error) {
	s = &Server{Options: options, desk: &operate.Desk{Queue: options.Queue, MostWaits: mostWaits, Logger: options.Logger}}
	if s.tokens, err = access.NewTokens(options.Tokens); err != nil {
		return nil, err
	}
	db, err := store.Open(ctx, options.DatabaseURL)
	if err != nil {
		return nil, err
	}
	if err = db.Ping(ctx); err == nil {
		err = db.CheckSchema(ctx)
	}
	if err == nil {
		options.Temporal.Logger = log.NewStructuredLogger(slog.New(slog.DiscardHandler))
		s.desk.Temporal, err = client.NewLazyClient(options.Temporal)
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	s.desk.DB = db
	if s.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", options.Address); err != nil {
		s.close()
		return nil, fmt.Errorf("set CANARYQ_API_ADDRESS to a free HOST:PORT: %w", err)
	}
	return s, nil
}

func (s *Server) close() {
	s.desk.Temporal.Close()
	s.desk.DB.Close()
}

// LocalURL is the address that the server listens on.
func (s *Server) LocalURL() string { return "http://" + s.listener.Addr().String() }

// SignInURL signs a browser in to the console with a role. It holds a session, and not the token.
func (s *Server) SignInURL(role access.Role) string {
	return s.LocalURL() + "/login?session=" + s.tokens.Session(role, time.Now())
}

// Run answers until ctx ends. Waits then return at once, and other requests may finish.
func (s *Server) Run(ctx context.Context) error {
	defer s.close()
	server := &http.Server{
		Handler: s.handler(), ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		WriteTimeout: 10 * time.Minute, ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.desk.Open(ctx)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(s.listener) }()
	s.Logger.Info("serving the API and the console", "url", s.LocalURL(), "role", s.desk.DB.Role())
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	if err := server.Shutdown(ending); errors.Is(err, context.DeadlineExceeded) {
		return server.Close()
	}
	return nil
}

func (s *Server) handler() http.Handler {
	mux := http.NewServeMux()
	api.Mount(mux, api.Options{Desk: s.desk, Tokens: s.tokens, Version: s.Version})
	console.Mount(mux, console.Options{Desk: s.desk, Tokens: s.tokens, URL: s.URL, Workflows: s.workflows()})
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if s.desk.DB.Ping(r.Context()) != nil {
			http.Error(w, "PostgreSQL does not answer", http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return closed(underPrefix(cmp.Or(s.URL, &url.URL{}).Path, mux))
}

// workflows is the address of the namespace's workflows in Temporal's web UI, or empty if that is not known.
func (s *Server) workflows() string {
	var base string
	switch host, _, _ := net.SplitHostPort(s.Temporal.HostPort); {
	case s.TemporalUI != nil:
		base = s.TemporalUI.String()
	case strings.HasSuffix(host, ".tmprl.cloud"), strings.HasSuffix(host, ".api.temporal.io"):
		base = "https://cloud.temporal.io"
	case s.Temporal.HostPort == client.DefaultHostPort:
		base = "http://localhost:8233"
	default:
		return ""
	}
	return base + "/namespaces/" + url.PathEscape(cmp.Or(s.Temporal.Namespace, client.DefaultNamespace)) + "/workflows"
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

// closed keeps every answer out of caches and frames, and lets a page load nothing but this server's own files.
func closed(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "+
			"form-action 'self'; base-uri 'self'; frame-ancestors 'none'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		handler.ServeHTTP(w, r)
	})
}
