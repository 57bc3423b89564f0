// Command agent answers a question in a pipeline of jobs: it researches several
// topics side by side, and then writes a report from their results. The model
// provider is a fake one in this process, which has a rate limit and fails once.
//
// Run `canaryq dev` and load the settings that it prints. Its own worker takes every
// kind of job, so give this one another queue:
//
//	CANARYQ_QUEUE=agent go run ./examples/agent finches owls wrens
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

// callsPerSecond leaves the provider's limit some room, since calls do not arrive as evenly as they start.
const callsPerSecond = providerLimit / 2

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	if err := run(ctx, os.Args[1:]); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, topics []string) error {
	if len(topics) == 0 {
		return errors.New("name some topics, such as: finches owls wrens")
	}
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
	fake := startProvider()
	defer fake.Close()

	// The limit is stored in PostgreSQL, so it holds over every worker and every customer.
	rate := jobs.Rate{Jobs: callsPerSecond, Per: time.Second}
	err = jobs.SetLimit(ctx, pool, jobs.Limit{Queue: queue, Kind: string(researchJob), Rate: rate})
	if err != nil {
		return err
	}
	w := worker.New(settings)
	worker.Handle(w, researchJob, jobs.WithResult(researcher{fake.URL}.research))
	worker.Handle(w, reportJob, jobs.WithResult(writeReport))
	var working sync.WaitGroup
	defer working.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	working.Go(func() { stop(w.Run(ctx)) })

	began := time.Now()
	report, err := ask(ctx, pool, queue, "acme", topics)
	if err != nil {
		return errors.Join(err, context.Cause(ctx))
	}
	fmt.Print(report)
	fmt.Printf("That took %.1f s. %s\n", time.Since(began).Seconds(), fake.tally())
	return nil
}

// ask is the producer's side: it enqueues the whole pipeline at once, and waits for its last step.
func ask(ctx context.Context, pool *pgxpool.Pool, queue, customer string, topics []string) (report string, err error) {
	var graph jobs.Graph
	add := func(request jobs.Request, after ...jobs.Step) jobs.Step {
		request.Queue = queue
		request.Group = customer
		return graph.Add(request, after...)
	}
	var studies []jobs.Step
	for _, topic := range topics {
		studies = append(studies, add(researchJob.Request(question{Topic: topic})))
	}
	last := add(reportJob.Request(struct{}{}), studies...)
	ids, err := graph.Enqueue(ctx, pool)
	if err != nil {
		return "", err
	}
	status, err := jobs.Wait(ctx, pool, ids[last])
	if err != nil {
		return "", err
	}
	err = status.Decode(&report)
	return report, err
}
