package jobs

import (
	"math"
	"math/rand/v2"
	"time"
)

// A RetryPolicy gives the wait before the next attempt of a job that failed.
type RetryPolicy func(failed Job) time.Duration

// Backoff waits first after the first attempt, then twice as long each time up
// to longest. Up to a quarter is taken off at random, so that jobs which failed
// together do not return together.
func Backoff(first, longest time.Duration) RetryPolicy {
	return func(failed Job) time.Duration {
		wait := min(float64(first)*math.Exp2(float64(failed.Attempt-1)), float64(longest))
		return time.Duration(wait * (1 - rand.Float64()/4)) // Jitter is no secret.
	}
}
