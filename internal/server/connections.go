package server

import (
	"net"
	"net/http"
	"sync/atomic"
)

// Each connection takes memory too. Past keptConnections none is kept open for a
// later request, so idle ones cannot shut callers out. Past maxConnections, a new one waits.
const (
	keptConnections = 1500
	maxConnections  = 2000
)

// A crowd counts the open connections.
type crowd struct{ open atomic.Int32 }

func (c *crowd) count(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		c.open.Add(1)
	case http.StateClosed, http.StateHijacked:
		c.open.Add(-1)
	}
}

func (c *crowd) thin(handler http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if c.open.Load() > keptConnections {
			w.Header().Set("Connection", "close")
		}
		handler.ServeHTTP(w, r)
	})
}
