// Package jobs holds what producers and handlers share. It links pgx, and
// neither Temporal nor the worker.
//
// # Enqueueing
//
// [Enqueue] adds a job in your own transaction, so the job exists only if that
// commits. [EnqueueMany] adds a batch, all or none:
//
//	id, err := jobs.Enqueue(ctx, tx, jobs.Request{Kind: "welcome", Payload: Welcome{User: 7}})
//
// [SQL] makes a database/sql transaction usable here, and a [Graph] enqueues jobs that
// depend on one another. [Get], [Wait] and [Cancel] follow a job by its id:
//
//	status, err := jobs.Wait(ctx, pool, id)
//	err = status.Decode(&answer)
//
// # Handling
//
// A [Handler] gets a [Job]. Delivery is at least once, so it must be safe to
// repeat. [Typed] decodes the payload first:
//
//	handler := jobs.Typed(func(ctx context.Context, job jobs.Job, args Welcome) error {
//		return send(ctx, args.User)
//	})
//
// Nil makes the job done, and an error retries it by a [RetryPolicy]. Wrap the
// error to say more: [Permanent] gives up, [RetryAfter] sets the wait, and
// [Unavailable] blames the service and not the job. [Snooze] puts the job off
// without using an attempt.
//
// [Returning] makes a handler that has a result, and [Results] reads those of a job's
// parents. A long run can [ReportProgress] and [SaveCheckpoint]. [FinishIn] commits
// a job's completion together with the handler's own writes.
//
// Package worker runs handlers, and package jobstest runs them in tests.
package jobs
