// Command worker is a canaryq worker with a typed Go handler.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

var welcome = jobs.Kind[welcomeArgs]("welcome")

type welcomeArgs struct {
	User int64 `json:"user"`
}

func sendWelcome(_ context.Context, _ jobs.Job, args welcomeArgs) error {
	if args.User == 0 {
		return jobs.Permanent(errors.New("the job names no user"))
	}
	fmt.Println("welcomed user", args.User)
	return nil
}

func timed(next jobs.Handler) jobs.Handler {
	return func(ctx context.Context, job jobs.Job) error {
		began := time.Now()
		defer func() { fmt.Println("job", job.ID, "took", time.Since(began)) }()
		return next(ctx, job)
	}
}

func main() {
	settings, err := worker.ConfigFromEnv()
	if err != nil {
		log.Fatal(err)
	}
	w := worker.New(settings)
	w.Use(timed)
	worker.Handle(w, welcome, sendWelcome, worker.WithRetry(jobs.Backoff(5*time.Second, 10*time.Minute)))

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := w.Run(ctx); err != nil {
		log.Fatal(err)
	}
}
