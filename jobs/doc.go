// Package jobs holds what producers and handlers share. It links pgx, and
// neither Temporal nor the worker.
//
// # Enqueueing
//
// A [Kind] names a kind of job and the type of its payload. Enqueue in your own
// transaction, and the job exists only if that commits:
//
//	var Welcome = jobs.Kind[WelcomeArgs]("welcome")
//
//	id, err := Welcome.Enqueue(ctx, tx, WelcomeArgs{User: 7})
//
// A [Request] has a job's options. [Enqueue] takes one, and [EnqueueMany] a batch.
// [SQL] makes a database/sql transaction usable here, and a [Graph] enqueues jobs that
// depend on one another. [Get], [Wait] and [Cancel] follow a job by its id:
//
//	status, err := jobs.Wait(ctx, pool, id)
//	err = status.Decode(&answer)
//
// # Handling
//
// A [Handler] gets a [Job]. Delivery is at least once, so it must be safe to
// repeat. A [Func] gets the decoded payload too, and [Typed] makes a Handler of it.
//
// Nil makes the job done, and an error retries it by a [RetryPolicy]. Wrap the
// error to say more: [Permanent] gives up, [RetryAfter] sets the wait, and
// [Unavailable] blames the service and not the job. [Snooze] puts the job off
// without using an attempt.
//
// [WithResult] stores what a handler returns, and [Results] reads those of a job's
// parents. A long run can [ReportProgress] and [SaveCheckpoint]. [FinishIn] commits
// a job's completion together with the handler's own writes.
//
// Package worker runs handlers, and package jobstest runs them in tests.
package jobs
