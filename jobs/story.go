package jobs

import (
	"context"
	"log/slog"
	"strings"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
)

// Stream adds a chunk to the job's stream, which a browser can follow. It does not wait for the database.
// If the attempt is abandoned, readers are told to discard the chunks that came after its last saved step.
func Stream[C any](ctx context.Context, chunk C) error {
	attempt, encoded, err := prepare(ctx, "chunk", chunk)
	if err != nil {
		return err
	}
	if err := jobctx.CheckChunk(encoded); err != nil {
		return Permanent(err)
	}
	attempt.Run().Events.Add(jobctx.Chunk, string(encoded))
	return nil
}

// Logger returns a logger whose lines are kept with the job, and go nowhere else. Outside a handler it is the default one.
func Logger(ctx context.Context) *slog.Logger {
	attempt := jobctx.From(ctx)
	if attempt == nil {
		return slog.Default()
	}
	return slog.New(logHandler{next: slog.DiscardHandler, attempt: attempt})
}

// LogHandler keeps with its job each line that is logged with a handler's context, as by [slog.InfoContext]. It passes all other lines to next.
func LogHandler(next slog.Handler) slog.Handler { return logHandler{next: next} }

type logHandler struct {
	next    slog.Handler
	attempt jobctx.Attempt // If nil, each line's context says.
	with    []func(slog.Handler) slog.Handler
}

func (h logHandler) attemptOf(ctx context.Context) jobctx.Attempt {
	if h.attempt != nil {
		return h.attempt
	}
	return jobctx.From(ctx)
}

func (h logHandler) Enabled(ctx context.Context, level slog.Level) bool {
	return h.attemptOf(ctx) != nil && level >= slog.LevelInfo || h.next.Enabled(ctx, level) || h.attempt != nil
}

func (h logHandler) Handle(ctx context.Context, record slog.Record) error {
	attempt := h.attemptOf(ctx)
	if attempt == nil {
		return h.next.Handle(ctx, record)
	}
	var attrs strings.Builder
	var text slog.Handler = slog.NewTextHandler(&attrs, &slog.HandlerOptions{ReplaceAttr: withoutBuiltIns})
	for _, with := range h.with {
		text = with(text)
	}
	err := text.Handle(ctx, record)
	line := jobctx.LogLine{Level: record.Level.String(), Message: strings.TrimSpace(record.Message + " " + attrs.String())}
	attempt.Run().Events.Add(jobctx.Log, line.Encode())
	return err
}

func withoutBuiltIns(groups []string, attr slog.Attr) slog.Attr {
	if len(groups) == 0 && (attr.Key == slog.TimeKey || attr.Key == slog.LevelKey || attr.Key == slog.MessageKey) {
		return slog.Attr{}
	}
	return attr
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return h.derive(func(inner slog.Handler) slog.Handler { return inner.WithAttrs(attrs) })
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return h.derive(func(inner slog.Handler) slog.Handler { return inner.WithGroup(name) })
}

func (h logHandler) derive(with func(slog.Handler) slog.Handler) slog.Handler {
	h.next = with(h.next)
	h.with = append(h.with[:len(h.with):len(h.with)], with)
	return h
}
