package operate

import (
	"context"
	"log/slog"
	"sync/atomic"

	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// A Service serves the API and the console over lasting connections. It logs each
// change with the role in the context. Only start and wake need Temporal to be up.
type Service struct {
	DB       *store.DB
	Temporal client.Client
	Tokens   access.Tokens
	// Queue is meant where a request names none.
	Queue string
	// MaxWaits is how many callers may wait at once. One query looks for all of their jobs, and none holds a connection.
	MaxWaits int32
	Waits    atomic.Int32
	// MaxHeld bounds the waits and the streams together, so that they leave connections for other calls.
	MaxHeld int32
	Held    atomic.Int32
	Logger  *slog.Logger

	open   context.Context
	waiter *jobs.Waiter
	tables tables
	polls  polls
}

// Open readies the service, and starts its upkeep. When ctx ends, so does every wait.
func (s *Service) Open(ctx context.Context) {
	s.open = ctx
	s.waiter = jobs.NewWaiter(jobTable{s.DB})
	go s.forgetOldKeys(ctx)
}

// Changed logs a change, with the kind of token that made it. The facts are keys and values, as for [slog.Info].
func (s *Service) Changed(ctx context.Context, what string, facts ...any) {
	s.Logger.With("token", access.From(ctx)).InfoContext(ctx, what, facts...)
}
