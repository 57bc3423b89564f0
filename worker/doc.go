// Package worker assembles and runs a canaryq worker, with handlers written in Go.
//
// Start from the CANARYQ_ settings, or from [DefaultConfig]:
//
//	settings, err := worker.ConfigFromEnv()
//	w := worker.New(settings)
//
// Give each kind of job a handler. A worker claims only the kinds that it
// handles, and [AnyKind] stands for all the others:
//
//	worker.Handle(w, Welcome, sendWelcome, worker.WithRetry(jobs.Backoff(time.Second, time.Hour)))
//	w.HandleWorkflow("research", "Research", "agents")
//
// [Worker.Use] wraps every handler in middleware. [Worker.Run] then works the
// queues, checks their health and sends alerts until its context ends:
//
//	err = w.Run(ctx)
//
// Package jobs says what a handler may return.
package worker
