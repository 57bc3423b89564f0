package queues

import (
	"context"
	"encoding/json"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

// senderLease is how long a dead sender holds up an incident's alerts.
const senderLease = 8 * time.Second

// An Incident is the copy of one that lets workers carry it on without Temporal.
type Incident struct {
	Key      string
	OpenedAt time.Time
	Open     bool
	// Direct marks progress that Temporal has yet to hear of.
	Direct bool
	Sender string // The worker that delivers its alerts, while its lease lasts.
	// Progress is how far it has escalated, in package alert's terms.
	Progress json.RawMessage
}

const (
	incidentColumns = `key, opened_at, open, direct, CASE WHEN lease_until > now() THEN sender ELSE '' END, incident`
	incidentsSQL    = `SELECT ` + incidentColumns + ` FROM canaryq.incidents WHERE queue = @queue ORDER BY opened_at DESC, key`
)

// Incidents returns the queue's latest incident, and any other that is open or direct, newest first.
func Incidents(ctx context.Context, db *store.DB, name string) ([]Incident, error) {
	return store.Collect(ctx, db, unfiltered, incidentsSQL, store.Args{"queue": name}, pgx.RowToStructByPos[Incident])
}

// IncidentsUnder is [Incidents] for several names at once, such as a queue's and its [WarningNames].
func IncidentsUnder(ctx context.Context, db *store.DB, names ...string) ([]Incident, error) {
	return store.Collect(ctx, db, unfiltered, `SELECT `+incidentColumns+` FROM canaryq.incidents WHERE queue = ANY(@names::text[]) ORDER BY opened_at DESC, key`,
		store.Args{"names": names}, pgx.RowToStructByPos[Incident])
}

// SaveIncident stores an incident and returns the queue's [Incidents], which tell
// whether it took. It does not while another worker is its sender, or while
// another direct incident is open. With a Sender, it takes or renews that lease.
// A direct incident with none is left for any worker to take.
func SaveIncident(ctx context.Context, db *store.DB, name, worker string, incident Incident) (stored []Incident, err error) {
	args := store.Args{
		"queue": name, "worker": worker, "key": incident.Key, "opened_at": incident.OpenedAt, "open": incident.Open,
		"direct": incident.Direct, "sender": incident.Sender, "lease": senderLease, "incident": store.Message(incident.Progress),
	}
	const others = `queue = @queue AND key <> @key`
	err = db.Batch(ctx, unfiltered, func(b *pgx.Batch) {
		b.Queue(`SELECT pg_advisory_xact_lock(hashtext('canaryq incidents'), hashtext(@queue))`, args)
		b.Queue(`DELETE FROM canaryq.incidents WHERE `+others+` AND NOT direct AND (@open::boolean OR NOT open AND opened_at < @opened_at)`, args)
		b.Queue(`INSERT INTO canaryq.incidents AS i (queue, key, opened_at, open, direct, sender, lease_until, incident)
			SELECT @queue, @key, @opened_at, @open, @direct, @sender, now() + @lease::interval, @incident::jsonb
			WHERE NOT (@open AND EXISTS (SELECT FROM canaryq.incidents WHERE `+others+` AND open))
			ON CONFLICT (queue, key) DO UPDATE SET open = excluded.open, direct = excluded.direct, sender = excluded.sender,
				lease_until = excluded.lease_until, incident = excluded.incident
			WHERE NOT i.direct OR i.sender = @worker OR excluded.direct AND (i.sender = '' OR i.lease_until < now())`, args)
		store.QueueRows(b, &stored, incidentsSQL, args, pgx.RowToStructByPos[Incident])
	})
	return stored, err
}
