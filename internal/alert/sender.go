package alert

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/wait"
)

const (
	// workflowsTurn is how long a message that is due is left to the Incident workflow.
	// With a check each second, a blinding policy is still alerted within three.
	workflowsTurn = 1200 * time.Millisecond
	// lastAttemptsLimit is how long a stopping worker waits for the messages that it has under way.
	lastAttemptsLimit = 2 * time.Second
)

// Send makes one attempt at the message that a channel is owed by the given time, unless the
// record shows that it has gone. It returns the record, whether that is stored, and the channel's error.
func (k *Keeper) Send(ctx context.Context, incident Incident, channel Name, due time.Time) (Record, bool, error) {
	attempt, record, stored := k.begin(ctx, incident, channel, due)
	if attempt == nil {
		return record, stored, nil
	}
	return k.deliver(ctx, *attempt)
}

func (k *Keeper) begin(ctx context.Context, incident Incident, channel Name, due time.Time) (attempt *Attempt, _ Record, stored bool) {
	now := later(time.Now(), due) // The workflow's clock may be ahead.
	record, stored := k.Update(ctx, Record{Incidents: []Incident{incident}}, func(r *Record) {
		attempt = nil
		current := r.Find(incident.Key)
		current.Follow(k.Channels.Policy(), now)
		for _, step := range k.plan(*current, now) {
			if attempt == nil && step.Channel == channel && !step.At.After(now) {
				attempt = new(current.Begin(r.Queue, step, now))
			}
		}
	})
	return attempt, record, stored
}

func (k *Keeper) deliver(ctx context.Context, attempt Attempt) (Record, bool, error) {
	message := attempt.Message
	channel := attempt.recipient.Channel
	if k.Verdict != nil && !message.Resolved() {
		if present := k.Verdict(); present.SameNews(message.Verdict) {
			message.Verdict = present
		}
	}
	err := k.Channels.Notify(context.WithoutCancel(ctx), channel, message)
	k.Attempted(channel, err == nil)
	if err != nil { // If no channel works, the log is all there is.
		k.Logger.ErrorContext(ctx, "alert not delivered", "channel", channel, "incident", message.Incident,
			"status", message.status(), "state", message.Verdict.State, "summary", message.Verdict.Summary, "error", err)
	}
	now := time.Now()
	record, stored := k.Update(ctx, Record{Incidents: []Incident{attempt.incident}}, func(r *Record) {
		r.Find(message.Incident).Finish(attempt, err, now)
	})
	return record, stored, err
}

// plan leaves an unattended queue's warning to the first worker with a channel, or every team on the database would get it.
func (k *Keeper) plan(incident Incident, now time.Time) []Step {
	policy := k.Channels.Policy()
	toldElsewhere := slices.ContainsFunc(incident.Recipients(), func(e Event) bool {
		return e.Recipient.Channel != Log && !e.Recipient.Unreachable() && !e.Recipient.isAt(policy.Destination(e.Recipient.Channel))
	})
	if k.Subject.Unattended && incident.Open() && toldElsewhere {
		return nil
	}
	return incident.Plan(policy, now)
}

// Run is the sender that covers for the Incident workflow. Until ctx ends, it sends each message that
// is due and not in the record. Every worker runs it, and the record lets one of them begin each attempt.
func (k *Keeper) Run(ctx context.Context) {
	var attempts sync.WaitGroup
	for {
		updated := k.updated.Next()
		pause := time.Hour
		record, _ := k.Record()
		for _, incident := range record.Incidents {
			for _, step := range k.plan(incident, time.Now()) {
				left := time.Until(k.sendAt(step))
				pause = min(pause, left, time.Second) // Temporal may go away meanwhile.
				if left > 0 {
					continue
				}
				if attempt, _, _ := k.begin(ctx, incident, step.Channel, step.At); attempt != nil {
					attempts.Go(func() { _, _, _ = k.deliver(ctx, *attempt) }) // The record has its error.
				}
			}
		}
		if !wait.For(ctx, updated, pause) {
			break
		}
	}
	// The next worker would repeat an attempt that it finds unfinished.
	finished := make(chan struct{})
	go func() {
		attempts.Wait()
		close(finished)
	}()
	wait.For(context.WithoutCancel(ctx), finished, lastAttemptsLimit)
}

// sendAt is when this sender takes a step that nobody else has.
func (k *Keeper) sendAt(step Step) time.Time {
	hasWorkflow := k.HasWorkflow != nil && k.HasWorkflow()
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case !hasWorkflow:
		return step.At
	case k.storedSince.IsZero(): // This copy cannot tell what the workflow has sent through other workers.
		return time.Now().Add(time.Hour)
	default: // After an outage, those have yet to store theirs.
		return later(step.At, k.storedSince).Add(workflowsTurn)
	}
}
