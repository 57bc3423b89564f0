// Command service enqueues a job in a transaction of its own, and signals the queue.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/starter"
)

var welcome = jobs.Kind[welcomeArgs]("welcome")

type welcomeArgs struct {
	User int64 `json:"user"`
}

func main() {
	if err := signUp(context.Background(), cmp.Or(os.Getenv("CANARYQ_QUEUE"), "default"), 7); err != nil {
		log.Fatal(err)
	}
}

func signUp(ctx context.Context, queue string, user int64) error {
	conn, err := pgx.Connect(ctx, os.Getenv("CANARYQ_DATABASE_URL"))
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	var id string
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) (err error) {
		// The service's own writes go here, and commit with the job or not at all.
		request := welcome.Request(welcomeArgs{User: user})
		request.Queue = queue
		id, err = jobs.Enqueue(ctx, tx, request)
		return err
	})
	if err != nil {
		return err
	}
	fmt.Println("enqueued job", id)

	temporal, err := starter.Dial(ctx)
	if err != nil {
		return err
	}
	defer temporal.Close()
	controls := starter.New(temporal, queue)
	// Enqueueing wakes the queue by NOTIFY. Behind a pooler that is lost, and this saves the wait for a poll.
	if err := controls.Wake(ctx); err != nil {
		return err
	}
	status, err := controls.Status(ctx)
	if err != nil {
		return err
	}
	fmt.Println("the queue is", status.State)
	return nil
}
