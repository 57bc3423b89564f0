package store

import (
	"log/slog"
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
