// Command agent is an agent's loop as one durable run, against a fake model provider in this process.
//
// Run `canaryq dev` and load the settings that it prints. Its own worker takes every
// kind of job, so give this one another queue:
//
//	CANARYQ_QUEUE=agent go run ./examples/agent "finches owls wrens"
//
// It prints the command that approves the run. Stop it at any point, and start it with no question: the run goes on.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, questions []string) error {
	settings, err := worker.ConfigFromEnv()
	if err != nil {
		return err
	}
	queue, err := settings.Queue()
	if err != nil {
		return err
	}
	pool, err := pgxpool.New(ctx, settings.DatabaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := jobs.SetBudget(ctx, pool, "tokens", 2000, time.Second); err != nil {
		return err
	}
	for _, question := range questions {
		request := Agent.Request(question)
		request.Queue = queue
		id, err := jobs.Enqueue(ctx, pool, request)
		if err != nil {
			return err
		}
		fmt.Printf("To let it publish: canaryq signal %s approval true\nTo see its steps:  canaryq jobs show %[1]s\n", id)
	}
	provider := startProvider()
	defer provider.Close()
	w := worker.New(settings)
	worker.Handle(w, Agent, jobs.WithResult(agent{provider.URL}.run))
	return w.Run(ctx)
}
