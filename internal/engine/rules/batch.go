package rules

import (
	"context"
	"errors"
	"slices"

	"github.com/canaryq/canaryq/jobs"
)

// A SharedError is a batch's failure that does not say which of its jobs is at fault.
type SharedError struct{ Err error }

func (e SharedError) Error() string { return e.Err.Error() }
func (e SharedError) Unwrap() error { return e.Err }

// IsShared reports whether a job has this error only as one of its batch.
func IsShared(err error) bool {
	_, shared := errors.AsType[SharedError](err)
	return shared
}

// SmallerBatch is the size in which the jobs of a failed batch are tried again. By tenths, a bad job among
// 500 is found in three rounds and 25 calls. Halves would take nine rounds, and each may last a whole timeout.
func SmallerBatch(size int) int { return (size + 9) / 10 }

// CallBatch is [Call] for a batch, and returns each job's error.
func CallBatch(ctx context.Context, handler jobs.BatchHandler, batch []*jobs.Delivery) []error {
	whole := Call(ctx, func(ctx context.Context, _ jobs.Job) error { return handler(ctx, slices.Clone(batch)) }, jobs.Job{})
	if errors.Is(whole, jobs.ErrSuspended) { // The job that waits knows that by its run. Nothing would wake the others.
		whole = errors.New("the handler returned one job's suspension for its whole batch")
	}
	errs := make([]error, len(batch))
	for i, delivery := range batch {
		// The job's own error needs the same guard as one that is returned.
		errs[i] = Call(ctx, func(context.Context, jobs.Job) error { return delivery.Err }, jobs.Job{})
		if errs[i] == nil && whole != nil {
			errs[i] = SharedError{whole}
		}
	}
	return errs
}
