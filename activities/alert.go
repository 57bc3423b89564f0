package activities

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/alert"
)

// AlertInput asks for the message that one channel is owed by a time.
type AlertInput struct {
	Channel  alert.Name     `json:"channel"`
	Due      time.Time      `json:"due"`
	Incident alert.Incident `json:"incident"`
}

// AlertResult is the incident with the attempt in it. A failed Alert has it as its error's details.
type AlertResult struct {
	Incident alert.Incident `json:"incident"`
	Stored   bool           `json:"stored"` // PostgreSQL has all of it.
}

// Alert makes one attempt at one message, unless the record shows that it has gone. It works without PostgreSQL.
func (a *Activities) Alert(ctx context.Context, in AlertInput) (AlertResult, error) {
	_, q := a.queue(ctx)
	record, stored, err := q.Keeper.Send(ctx, in.Incident, in.Channel, in.Due)
	result := AlertResult{Incident: *record.Find(in.Incident.Key), Stored: stored}
	if err != nil {
		return result, failure(string(in.Channel)+": "+err.Error(), "AlertFailed", result)
	}
	return result, nil
}

// RecordIncident brings the record and the workflow's copy of an incident up to date with each other.
func (a *Activities) RecordIncident(ctx context.Context, incident alert.Incident) (alert.Incident, error) {
	_, q := a.queue(ctx)
	record, stored := q.Keeper.Update(ctx, alert.Record{Incidents: []alert.Incident{incident}}, func(*alert.Record) {})
	if !stored {
		return incident, failure("this worker cannot write the record", "NotRecorded")
	}
	return *record.Find(incident.Key), nil
}
