package store

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/queue"
)

// FailureSince classifies err, dating it from the failure before it, if any.
func FailureSince(last *health.Failure, err error, now time.Time) *health.Failure {
	if err == nil {
		return nil
	}
	return Classify(err).Following(last, now)
}

// WarnOfRefusal logs an error of background work. It leaves an outage to the
// monitor, which is already reporting it.
func WarnOfRefusal(logger *slog.Logger, message string, err error) {
	if err == nil {
		return
	}
	failure := Classify(err)
	if failure.Cause != queue.NoConnection {
		logger.Warn(message, "error", failure.Detail)
	}
}

// A Problem is what the last try at something ran into, or "".
type Problem struct{ text atomic.Pointer[string] }

// Note is [WarnOfRefusal] unless err was the last problem too.
func (p *Problem) Note(ctx context.Context, logger *slog.Logger, message string, err error) {
	if err == nil || ctx.Err() != nil {
		p.text.Store(nil)
		return
	}
	detail := Classify(err).Detail
	if detail != p.String() {
		WarnOfRefusal(logger, message, err)
	}
	p.text.Store(&detail)
}

func (p *Problem) String() string { return *cmp.Or(p.text.Load(), new("")) }
