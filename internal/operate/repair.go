package operate

import (
	"context"
	"slices"

	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/jobs"
)

// A Repair is something to do to jobs.
type Repair struct {
	Verb, Done string // Such as "retry" and "retried".
	// AppliesTo lists the states that it changes a job from.
	AppliesTo []jobs.State
	Do        func(admin.Records, context.Context, admin.Filter) (int, error)
}

// The repairs.
var (
	Retry  = Repair{"retry", "retried", []jobs.State{jobs.Dead, jobs.Cancelled, jobs.Scheduled}, admin.Records.Retry}
	Cancel = Repair{"cancel", "cancelled", []jobs.State{jobs.Waiting, jobs.Scheduled, jobs.Ready, jobs.Running}, admin.Records.Cancel}
)

// States is AppliesTo, or the fewer states of an adopted table.
func (r Repair) States(adopted bool) []jobs.State {
	if adopted {
		return slices.DeleteFunc(slices.Clone(r.AppliesTo), func(state jobs.State) bool { return state != jobs.Dead })
	}
	return r.AppliesTo
}

// Repair retries or cancels the filter's jobs, and returns how many.
func (s *Service) Repair(ctx context.Context, repair Repair, records admin.Records, filter admin.Filter) (int, error) {
	changed, err := repair.Do(records, ctx, filter)
	if err == nil && changed > 0 {
		s.Changed(ctx, repair.Done, "jobs", changed, "queue", records.Queue(), "ids", filter.IDs[:min(len(filter.IDs), 20)])
	}
	return changed, err
}
