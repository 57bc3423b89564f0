// Package record keeps the record of each queue's incidents in PostgreSQL.
package record

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/xslices"
)

// unfiltered makes a policy on these tables an error. One that hid an incident would have it opened twice.
var unfiltered = store.TxSettings{RefusePolicies: true}

// A Store is an [alert.Store].
type Store struct{ DB *store.DB }

// readSQL returns a subject's latest incident, its active ones and those with the given keys, with the latest event of each topic.
const readSQL = `
	SELECT jsonb_build_object('key', key, 'opened_at', opened_at, 'events', ARRAY(
		SELECT DISTINCT ON (topic) event
		FROM canaryq.incident_events e
		WHERE e.queue = i.queue AND e.key = i.key
		ORDER BY topic, number DESC))
	FROM canaryq.incidents i
	WHERE queue = @queue AND unattended = @unattended AND (
		active_until > now()
		OR key = ANY (@keys::text[])
		OR opened_at = (SELECT max(opened_at) FROM canaryq.incidents WHERE queue = @queue AND unattended = @unattended))`

const positionSQL = `
	SELECT (SELECT coalesce(max(number), 0) FROM canaryq.incident_events WHERE queue = @queue),
		(SELECT min(tstamp)::text FROM canaryq.schema_version),
		NOT @unattended AND EXISTS (SELECT FROM canaryq.stops WHERE queue = @queue AND cause = 'stop_asked')`

// Read returns a subject's record.
func (s Store) Read(ctx context.Context, subject alert.Subject) (alert.Record, error) {
	record, _, _, err := s.read(ctx, alert.Record{Subject: subject})
	return record, err
}

// read also returns the number of the queue's last event, and whether the queue was asked to stop.
func (s Store) read(ctx context.Context, known alert.Record) (record alert.Record, last int64, stopped bool, err error) {
	keys := xslices.Map(known.Incidents, func(i alert.Incident) string { return i.Key })
	args := store.Args{"queue": known.Queue, "unattended": known.Unattended, "keys": keys}
	var found alert.Record
	err = s.DB.Batch(ctx, unfiltered, func(b *pgx.Batch) {
		// The number comes first, so that it is no newer than the events.
		b.Queue(positionSQL, args).QueryRow(func(row pgx.Row) error { return row.Scan(&last, &found.Installation, &stopped) })
		store.QueueRows(b, &found.Incidents, readSQL, args, pgx.RowTo[alert.Incident])
	})
	record.Subject = known.Subject
	record.Merge(found)
	return record, last, stopped, err
}

// Update holds no lock, so a worker that freezes in it delays no other. If another writes first, it begins again.
func (s Store) Update(ctx context.Context, known alert.Record, change func(*alert.Record)) (alert.Record, error) {
	for {
		stored, last, stopped, err := s.read(ctx, known)
		if err != nil {
			return known, err
		}
		changed := stored.Clone()
		changed.Merge(known)
		had := len(changed.Incidents)
		change(&changed)
		if stopped { // A stop resolves the incident, and a verdict from before it must not open another.
			changed.Incidents = changed.Incidents[:had]
		}
		err = s.write(ctx, stored, changed, last)
		if store.StateOf(err) != store.UniqueViolation {
			return changed, err
		}
	}
}

const saveIncidentSQL = `
	INSERT INTO canaryq.incidents (queue, key, unattended, opened_at, ended_at, active_until)
	VALUES (@queue, @key, @unattended, @opened_at, @ended_at,
		CASE WHEN @ended_at::timestamptz IS NULL THEN 'infinity' ELSE @active_until::timestamptz END)
	ON CONFLICT (queue, key) DO UPDATE
	SET opened_at = excluded.opened_at, ended_at = excluded.ended_at, active_until = excluded.active_until`

const addEventSQL = `
	INSERT INTO canaryq.incident_events (queue, number, key, topic, event) VALUES (@queue, @number, @key, @topic, @event::jsonb)`

// write adds the events that are not stored, numbered from after last.
func (s Store) write(ctx context.Context, stored, changed alert.Record, last int64) error {
	var news pgx.Batch
	for _, incident := range changed.Incidents {
		events := incident.Events
		if before := stored.Find(incident.Key); before != nil {
			events = slices.DeleteFunc(slices.Clone(events), func(e alert.Event) bool { return !before.Lacks(e) })
		}
		if len(events) > 0 {
			news.Queue(saveIncidentSQL, incidentArgs(changed.Subject, incident))
		}
		for _, event := range events {
			encoded, err := json.Marshal(event)
			if err != nil {
				return err
			}
			last++
			news.Queue(addEventSQL, store.Args{
				"queue": changed.Queue, "number": last, "key": incident.Key, "topic": event.Topic(), "event": store.Message(encoded),
			})
		}
	}
	if news.Len() == 0 {
		return nil
	}
	return s.DB.Batch(ctx, unfiltered, func(b *pgx.Batch) { b.QueuedQueries = append(b.QueuedQueries, news.QueuedQueries...) })
}

func incidentArgs(subject alert.Subject, incident alert.Incident) store.Args {
	var endedAt *time.Time
	if !incident.Open() {
		endedAt = new(incident.Last(alert.EventEnd).At)
	}
	return store.Args{
		"queue": subject.Queue, "key": incident.Key, "unattended": subject.Unattended,
		"opened_at": incident.OpenedAt, "ended_at": endedAt, "active_until": incident.ActiveUntil(time.Now()),
	}
}
