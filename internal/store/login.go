package store

import (
	"context"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/queue"
)

// directYield keeps a wrong direct URL from using up the tries that the pool needs to recover.
const directYield = 5 * time.Second

// logins has the login of each URL, so that all the pools of a process share it.
var logins sync.Map

// A login makes the connections to one URL. It makes one at a time, as ten at once would all be refused together.
// After a refusal it gives every caller that error, without asking the server, until its backoff ends.
type login struct {
	backoff *backoff
	yield   time.Duration // How much longer than the backoff it waits.

	turn     chan struct{} // Full during a try. It guards the rest.
	failure  error         // Of the last try.
	failedAt time.Time
}

func newLogin(b *backoff, yield time.Duration) *login {
	return &login{backoff: b, yield: yield, turn: make(chan struct{}, 1)}
}

func loginOf(config *pgx.ConnConfig) *login {
	shared, _ := logins.LoadOrStore(config.ConnString(), newLogin(new(backoff), 0))
	return shared.(*login)
}

// pause is how long a refusal still stands.
func (l *login) pause() time.Duration { return time.Until(l.backoff.end().Add(l.yield)) }

func isLoginRefused(err error) bool { return err != nil && Classify(err).Cause == queue.LoginRefused }

// connect makes a connection outside a pool.
func (l *login) connect(ctx context.Context, config *pgx.ConnConfig) (*pgx.Conn, error) {
	config = config.Copy()
	if err := l.begin(ctx, config); err != nil {
		return nil, err
	}
	return pgx.ConnectConfig(ctx, config)
}

// begin takes the turn, which the one connection attempt with this config gives back.
func (l *login) begin(ctx context.Context, config *pgx.ConnConfig) error {
	asked := time.Now()
	select {
	case l.turn <- struct{}{}:
	case <-ctx.Done():
		return ctx.Err()
	}
	// Those who waited for a try share its failure, or each would wait out a timeout of its own.
	failure := l.failure
	if failure != nil && l.failedAt.After(asked) || isLoginRefused(failure) && l.pause() > 0 {
		<-l.turn
		return failure
	}
	try := &loginTry{login: l}
	config.Tracer = try
	closesOn := config.OnPgError
	config.OnPgError = func(conn *pgconn.PgConn, err *pgconn.PgError) bool {
		try.heard(err)
		return closesOn(conn, err)
	}
	return nil
}

// A loginTry follows one connection attempt. It is a tracer, since a pool has no other hook for one that fails.
type loginTry struct {
	login    *login
	giveUp   context.CancelFunc // Nil once it has ended.
	refusals int
}

func (t *loginTry) TraceConnectStart(ctx context.Context, _ pgx.TraceConnectStartData) context.Context {
	ctx, t.giveUp = context.WithCancel(ctx)
	return ctx
}

// heard counts a refusal. pgx would go on to each of the host's addresses, with TLS and without,
// which helps only if it was the way of connecting that was refused.
func (t *loginTry) heard(err *pgconn.PgError) {
	if t.giveUp == nil {
		return
	}
	failure := classifyRefusal(err, true)
	if failure.Cause != queue.LoginRefused {
		return
	}
	t.refusals++
	byHBA := err.Routine == "ClientAuthentication"
	if !byHBA && failure.Detail != poolerRefusesParameters {
		t.giveUp()
	}
}

func (t *loginTry) TraceConnectEnd(ctx context.Context, data pgx.TraceConnectEndData) {
	l := t.login
	interrupted := ctx.Err() != nil && t.refusals == 0 // That is no news for the others.
	if !interrupted {
		l.failure = data.Err
		l.failedAt = time.Now()
	}
	if data.Err != nil {
		for range t.refusals {
			l.backoff.refused(l.failedAt)
		}
	}
	t.giveUp()
	t.giveUp = nil
	<-l.turn
}

func (*loginTry) TraceQueryStart(ctx context.Context, _ *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	return ctx
}

func (*loginTry) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}
