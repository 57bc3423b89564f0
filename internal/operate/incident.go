package operate

import (
	"context"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/record"
	"github.com/canaryq/canaryq/queue"
)

// Incidents lists the queue's, or with no name all queues'. If the record cannot be read, as when the database
// is what an incident is about, it lists the little that Temporal has, and returns why as incomplete.
func (q Queue) Incidents(ctx context.Context, limit int) (accounts []alert.Account, incomplete, err error) {
	accounts = []alert.Account{}
	incomplete = q.inDatabase(ctx, func(ctx context.Context, db *store.DB) error {
		entries, err := record.Store{DB: db}.List(ctx, record.Filter{Queue: q.Name, Limit: limit})
		for _, entry := range entries {
			accounts = append(accounts, entry.Account(entry.Queue))
		}
		return err
	})
	if incomplete == nil || q.Name == "" {
		return accounts, nil, incomplete
	}
	controls, err := q.Temporal(ctx)
	if err != nil {
		return nil, nil, incomplete
	}
	summaries, err := controls.Incidents(ctx, limit)
	for _, summary := range summaries {
		account := alert.FromSummary(summary, alert.Policy{}, summary.OpenedAt).Account(q.Name)
		account.Incident = summary
		accounts = append(accounts, account)
	}
	return accounts, incomplete, err
}

// Incident reads an incident from the record. One that is about the database may be only in its workflow's memo.
func (s *Service) Incident(ctx context.Context, name, key string) (record.Entry, error) {
	reading, cancel := context.WithTimeout(ctx, serverLimit)
	defer cancel()
	entries, err := record.Store{DB: s.DB}.List(reading, record.Filter{Queue: name, Key: key, Limit: 1})
	if len(entries) > 0 {
		return entries[0], nil
	}
	asking, cancel := context.WithTimeout(ctx, serverLimit)
	defer cancel()
	var summary queue.Incident
	described, askErr := s.Temporal.DescribeWorkflow(asking, queue.IncidentID(name, key), "")
	if askErr == nil && described.GetMemoValue(queue.MemoIncident, &summary) == nil {
		return record.Entry{Incident: alert.FromSummary(summary, alert.Policy{}, summary.OpenedAt)}, nil
	}
	if err == nil {
		err = refusal.Missing.Errorf("queue %.100s has no incident %.100q: one is kept for 90 days", name, key)
	}
	return record.Entry{}, err
}
