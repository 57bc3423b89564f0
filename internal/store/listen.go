package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store/pooler"
	"github.com/canaryq/canaryq/internal/wait"
)

const (
	// listenAgain bounds how long a connection can be dead unnoticed.
	listenAgain = 10 * time.Second
	// So often a pooler is asked whether it still shares its connections.
	probeAgain = 5 * time.Minute
)

// A Listener hears of each enqueue. It only saves latency: polls find whatever it misses.
type Listener struct {
	db      *DB
	config  *pgx.ConnConfig
	login   *login
	direct  bool
	failure atomic.Pointer[health.Failure]
}

// Listener listens where the pool connects, or at directURL if that is given.
func (db *DB) Listener(directURL string) (*Listener, error) {
	if directURL == "" {
		return &Listener{db: db, config: db.pool.Config().ConnConfig, login: db.login}, nil
	}
	config, err := parseURL(directURL)
	if err != nil {
		return nil, errors.New("CANARYQ_DIRECT_DATABASE_URL is malformed or names a file that is missing: " + urlForm)
	}
	setDefaults(config.ConnConfig)
	return &Listener{db: db, config: config.ConnConfig, login: newLogin(db.login.backoff, directYield), direct: true}, nil
}

// Failure says why the direct URL does not work although the pool does, and is otherwise nil.
func (l *Listener) Failure() *health.Failure { return l.failure.Load() }

// A Reception is whether a [Listener] hears of enqueues, and if not, why.
type Reception int

// The receptions.
const (
	Hearing       Reception = iota + 1
	BehindPooler            // Its connection is shared with other clients.
	CannotConnect           // It comes with the error.
	OtherDatabase           // What the pool sends does not reach the direct URL.
)

// Run calls arrived with the queue of each enqueue, until ctx ends. It calls
// changed with its first reception, and with each that differs from the last.
func (l *Listener) Run(ctx context.Context, arrived func(queue string), changed func(Reception, error)) {
	var last Reception
	report := func(now Reception, err error) {
		l.note(ctx, now, err)
		if now != last && ctx.Err() == nil {
			last = now
			changed(now, err)
		}
	}
	for ctx.Err() == nil {
		reception, err := l.listen(ctx, arrived, func() { report(Hearing, nil) })
		report(reception, err)
		rest := time.Second
		switch {
		case reception == BehindPooler:
			rest = probeAgain
		case reception == OtherDatabase:
			rest = listenAgain
		case isLoginRefused(err):
			rest = max(rest, l.login.pause())
		}
		wait.Sleep(ctx, rest)
	}
}

// note keeps [Listener.Failure]. An outage that the pool has too is not the direct URL's fault.
func (l *Listener) note(ctx context.Context, reception Reception, err error) {
	if !l.direct || reception == Hearing || l.db.Ping(ctx) != nil {
		l.failure.Store(nil)
		return
	}
	var failure health.Failure
	switch reception {
	case BehindPooler:
		failure.Detail = "it leads to a transaction pooler"
	case OtherDatabase:
		failure.Detail = "it leads to another database"
	default:
		failure = Classify(err)
	}
	l.failure.Store(failure.Following(l.Failure(), time.Now()))
}

// listen uses one connection for as long as it lasts.
func (l *Listener) listen(ctx context.Context, arrived func(queue string), began func()) (Reception, error) {
	config := l.config.Copy()
	echo := "echo " + rand.Text()
	heard := !l.direct
	config.OnNotification = func(_ *pgconn.PgConn, n *pgconn.Notification) {
		heard = heard || n.Payload == echo
		arrived(n.Payload)
	}
	conn, err := l.login.connect(ctx, config)
	if err != nil {
		return CannotConnect, err
	}
	defer conn.Close(ctx)
	// A transaction pooler would pass the LISTEN on to its other clients, and deliver nothing.
	pooled, err := l.isShared(ctx, conn, config)
	if pooled {
		return BehindPooler, nil
	}
	if err != nil {
		return CannotConnect, err
	}
	var listened bool
	for err == nil || pgconn.Timeout(err) && ctx.Err() == nil && !conn.IsClosed() {
		round, cancel := context.WithTimeout(ctx, listenAgain)
		_, err = conn.Exec(round, "LISTEN canaryq")
		// A direct URL to another database would be quiet for ever. The echo is no queue's name.
		sent := err == nil && !heard && l.db.SQL(`SELECT pg_notify('canaryq', @echo)`, Args{"echo": echo}).Exec(round) == nil
		for err == nil {
			listened = heard
			if listened {
				began()
			}
			err = conn.PgConn().WaitForNotification(round)
		}
		cancel()
		if !heard && sent && pgconn.Timeout(err) {
			return OtherDatabase, nil
		}
	}
	if !listened {
		return CannotConnect, err
	}
	return Hearing, nil // A lost connection is news only if the next one fails.
}

// isShared reports whether conn's backend changes, or serves another client too.
func (l *Listener) isShared(ctx context.Context, conn *pgx.Conn, config *pgx.ConnConfig) (bool, error) {
	ctx, cancel := context.WithTimeout(ctx, ReplyTimeout)
	defer cancel()
	direct, err := pooler.IsDirect(ctx, conn, conn)
	if direct || err != nil {
		return false, err
	}
	other, err := l.login.connect(ctx, config)
	if err != nil {
		return false, err
	}
	defer other.Close(ctx)
	// The turns are uneven, so that a pool which rotates cannot keep the two apart.
	backends := map[*pgx.Conn]uint32{}
	for _, client := range []*pgx.Conn{conn, conn, other, conn, other, other, conn} {
		backend, err := pooler.Backend(ctx, client)
		if err != nil {
			return false, err
		}
		last := cmp.Or(backends[client], backend)
		backends[client] = backend
		if backend != last || backends[conn] == backends[other] {
			return true, nil
		}
	}
	return false, nil
}
