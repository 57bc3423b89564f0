package starter_test

import (
	"context"
	"fmt"
	"log"

	"github.com/canaryq/canaryq/starter"
)

func Example() {
	ctx := context.Background()
	temporal, err := starter.Dial(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer temporal.Close()

	mail := starter.New(temporal, "mail")
	if err := mail.Start(ctx); err != nil {
		log.Fatal(err)
	}
	status, err := mail.Status(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if !status.Healthy() {
		fmt.Println(status.State, status.Summary, status.Fix)
	}
}
