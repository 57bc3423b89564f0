package worker

import (
	"context"
	"log/slog"
	"os"

	"github.com/canaryq/canaryq/internal/telemetry"
)

func (w *Worker) logger() *slog.Logger {
	options := &slog.HandlerOptions{Level: w.config.LogLevel}
	var handler slog.Handler = slog.NewTextHandler(os.Stderr, options)
	if w.Logger != nil {
		handler = w.Logger.Handler()
	} else if w.config.LogJSON {
		handler = slog.NewJSONHandler(os.Stderr, options)
	}
	return slog.New(telemetry.WithTraceIDs(handler))
}

// quietBelowWarnings keeps the Temporal SDK's account of its own steps out of the log.
func quietBelowWarnings(logger *slog.Logger) *slog.Logger {
	return slog.New(warningsOnly{logger.Handler()})
}

type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && h.Handler.Enabled(ctx, level)
}

func (h warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{h.Handler.WithAttrs(attrs)}
}

func (h warningsOnly) WithGroup(name string) slog.Handler {
	return warningsOnly{h.Handler.WithGroup(name)}
}
