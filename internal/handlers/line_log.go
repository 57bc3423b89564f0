package handlers

import (
	"bytes"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
)

// A lineLog keeps each line that is written to it with the job.
type lineLog struct {
	attempt jobctx.Attempt
	line    []byte
}

func (l *lineLog) Write(p []byte) (int, error) {
	for part := range bytes.Lines(p) {
		l.line = append(l.line, part[:min(len(part), jobctx.MaxMessage+1-len(l.line))]...)
		if part[len(part)-1] == '\n' {
			l.flush()
		}
	}
	return len(p), nil
}

func (l *lineLog) flush() {
	message := bytes.TrimRight(l.line, "\r\n")
	if len(message) > 0 && l.attempt != nil {
		l.attempt.Run().Events.Add(jobctx.Log, jobctx.LogLine{Message: string(message)}.Encode())
	}
	l.line = l.line[:0]
}
