// Package server assembles and runs `canaryq serve`: the HTTP API and the console.
package server

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	"go.temporal.io/sdk/client"
	"golang.org/x/net/netutil"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store"
)

const (
	shutdownGrace = 10 * time.Second
	maxWaits      = 1000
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
	service  *operate.Service
	listener net.Listener
}

// New checks the settings and the database, and takes the address. It does not need Temporal to be up.
func New(ctx context.Context, options Options) (s *Server, err error) {
	s = &Server{Options: options, service: &operate.Service{Queue: options.Queue, MaxWaits: maxWaits, MaxHeld: keptConnections, Logger: options.Logger}}
	if s.service.Tokens, err = access.NewTokens(options.Tokens); err != nil {
		return nil, err
	}
	db, err := store.Connect(ctx, options.DatabaseURL)
	if err != nil {
		return nil, err
	}
	err = db.CheckSchema(ctx)
	if err == nil {
		options.Temporal.Logger = slog.New(slog.DiscardHandler)
		s.service.Temporal, err = client.NewLazyClient(options.Temporal)
	}
	if err != nil {
		db.Close()
		return nil, err
	}
	s.service.DB = db
	if s.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", options.Address); err != nil {
		s.close()
		return nil, fmt.Errorf("set CANARYQ_API_ADDRESS to a free HOST:PORT: %w", err)
	}
	return s, nil
}

func (s *Server) close() {
	s.service.Temporal.Close()
	s.service.DB.Close()
}

// LocalURL is the address that the server listens on.
func (s *Server) LocalURL() string { return "http://" + s.listener.Addr().String() }

// SignInURL signs a browser in to the console with a role. It holds a session, and not the token.
func (s *Server) SignInURL(role access.Role) string {
	return s.LocalURL() + "/login?session=" + s.service.Tokens.Session(role, time.Now())
}

// Run answers until ctx ends. Waits and streams then end at once, and other requests may finish.
func (s *Server) Run(ctx context.Context) error {
	defer s.close()
	var connections crowd
	server := &http.Server{
		Handler: connections.thin(s.handler()), ConnState: connections.count, MaxHeaderBytes: 32 << 10,
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, WriteTimeout: 10 * time.Minute,
		ErrorLog: slog.NewLogLogger(s.Logger.Handler(), slog.LevelWarn),
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.service.Open(ctx)
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(netutil.LimitListener(s.listener, maxConnections)) }()
	s.Logger.Info("serving the API and the console", "url", s.LocalURL(), "role", s.service.DB.Role())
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
