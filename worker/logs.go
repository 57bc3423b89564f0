package worker

import (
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

// warningsOnly keeps the Temporal SDK's account of its own steps out of the log.
type warningsOnly struct{ *slog.Logger }

func (warningsOnly) Debug(string, ...any) {}
func (warningsOnly) Info(string, ...any)  {}
