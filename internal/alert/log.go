package alert

import (
	"context"
	"log/slog"
)

// Log is the channel of last resort: the worker's own log. It needs no setting.
const Log Name = "log"

type logChannel struct{ logger *slog.Logger }

func (l logChannel) Notify(ctx context.Context, m Message) error {
	logger := l.logger.With("incident", m.Incident, "queue", m.Queue, "state", m.Verdict.State,
		"cause", m.Verdict.Cause, "summary", m.summary())
	if m.Resolved() {
		logger.InfoContext(ctx, "alert resolved")
		return nil
	}
	logger.ErrorContext(ctx, "alert firing", "fix", m.fix(), "severity", m.severity(),
		"role", m.Verdict.Role, "table", m.Verdict.Table, "tier", m.Tier)
	return nil
}
