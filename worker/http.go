package worker

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"time"
)

const readyLimit = 2 * time.Second

// serveHTTP serves health and metrics. Neither probe reports blindness, or an
// orchestrator would restart the very worker that is raising the alarm.
func (p *process) serveHTTP(ctx context.Context) (stop func(), err error) {
	if p.config.HTTPAddress == Off {
		return func() {}, nil
	}
	address := cmp.Or(p.config.HTTPAddress, DefaultHTTPAddress)
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil && p.config.HTTPAddress == "" { // Most likely another worker on this host has it.
		listener, err = new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
		if err == nil {
			p.logger.Warn(address+" is busy, so health and metrics are on another port; set CANARYQ_HTTP_ADDRESS to choose one",
				"address", listener.Addr().String())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("set CANARYQ_HTTP_ADDRESS to a free HOST:PORT, or to off: %w", err)
	}

	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintln(w, "ok") })
	mux.HandleFunc("GET /readyz", p.ready)
	mux.Handle("GET /metrics", p.telemetry.MetricsHandler())
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second}
	go func() { _ = server.Serve(listener) }() // It returns when closed.
	return func() { _ = server.Close() }, nil
}

func (p *process) ready(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), readyLimit)
	defer cancel()
	switch {
	case p.db.Ping(ctx) != nil:
		http.Error(w, "no connection to PostgreSQL", http.StatusServiceUnavailable)
	case p.askTemporal(ctx) != nil:
		http.Error(w, "no connection to Temporal", http.StatusServiceUnavailable)
	default:
		fmt.Fprintln(w, "ok")
	}
}
