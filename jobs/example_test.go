package jobs_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/jobs"
)

func ExampleTyped() {
	handler := jobs.Typed(func(_ context.Context, job jobs.Job, args map[string]any) error {
		fmt.Println(job.Kind, args["account"])
		return nil
	})
	fmt.Println(handler(context.Background(), jobs.Job{Kind: "invoice", Payload: []byte(`{"account": 9007199254740993}`)}))
	// Output:
	// invoice 9007199254740993
	// <nil>
}

// The job exists only if the signup does.
func ExampleEnqueue() {
	ctx := context.Background()
	conn, err := pgx.Connect(ctx, os.Getenv("DATABASE_URL"))
	if err != nil {
		log.Fatal(err)
	}
	err = pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `INSERT INTO users (id) VALUES (7)`); err != nil {
			return err
		}
		_, err := jobs.Enqueue(ctx, tx, jobs.Request{
			Kind: "welcome", Payload: map[string]int{"user": 7}, RunAt: time.Now().Add(time.Minute), UniqueKey: "welcome-7",
		})
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
}
