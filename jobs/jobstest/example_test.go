package jobstest_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/jobs/jobstest"
)

func ExampleRun() {
	type charge struct{ Card string }
	handler := jobs.Typed(func(_ context.Context, _ jobs.Job, c charge) error {
		switch c.Card {
		case "expired":
			return jobs.Permanent(errors.New("the card has expired"))
		case "on hold":
			return jobs.Snooze(time.Hour)
		case "throttled":
			return jobs.RetryAfter(errors.New("too many requests"), time.Minute)
		case "no bank":
			return jobs.Unavailable(errors.New("connection refused"))
		case "":
			panic("no card")
		}
		return nil
	})
	for _, card := range []string{"good", "expired", "on hold", "throttled", "no bank", ""} {
		result := jobstest.Run(context.Background(), handler, charge{card})
		fmt.Println(result.Outcome, result.Delay)
	}
	// Output:
	// done 0s
	// dead 0s
	// snoozed 1h0m0s
	// retried 1m0s
	// held back 0s
	// retried 0s
}
