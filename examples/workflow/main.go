// Command workflow is a Temporal worker whose workflow handles canaryq's jobs.
// It could be written in any SDK. Run canaryq beside it with
//
//	CANARYQ_HANDLER_WORKFLOW=Research CANARYQ_HANDLER_TASK_QUEUE=research canaryq worker
package main

import (
	"context"
	"fmt"
	"log"
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/contrib/envconfig"
	"go.temporal.io/sdk/temporal"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"
)

// Job is the workflow's one argument.
type Job struct {
	ID      string `json:"id"`
	Payload struct {
		Topics []string `json:"topics"`
	} `json:"payload"`
}

// Research takes a step for each topic. If it fails, the job is dead.
func Research(ctx workflow.Context, job Job) error {
	if len(job.Payload.Topics) == 0 {
		return temporal.NewApplicationError("the job has no topics", "NoTopics")
	}
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	for _, topic := range job.Payload.Topics {
		if err := workflow.ExecuteActivity(ctx, Study, topic).Get(ctx, nil); err != nil {
			return err
		}
	}
	return nil
}

// Study is one step.
func Study(_ context.Context, topic string) error {
	_, err := fmt.Printf("studied %q\n", topic)
	return err
}

func main() {
	c, err := client.Dial(envconfig.MustLoadDefaultClientOptions())
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	w := worker.New(c, "research", worker.Options{})
	w.RegisterWorkflow(Research)
	w.RegisterActivity(Study)
	if err := w.Run(worker.InterruptCh()); err != nil {
		log.Fatal(err)
	}
}
