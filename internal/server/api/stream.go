package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/server/memory"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
)

const (
	// keepAliveEvery is shorter than proxies' usual patience with a quiet answer.
	keepAliveEvery = 15 * time.Second
	// tryAgainAfter follows a piece that found no memory, or no database.
	tryAgainAfter = 250 * time.Millisecond
	// eventOverhead is about what an event takes besides its data.
	eventOverhead = 64
)

type streamInput struct {
	JobPath
	JobTokenParam
	LastEventID string `header:"Last-Event-ID" doc:"Resumes after this event"`
	After       string `query:"after" doc:"The same, for a client that can set no header"`
}

func (a *api) streamRoutes() {
	route(a, a.operation(access.ReadResults, "job-token", "POST /v1/jobs/{id}/token", "Make a token with which a browser follows one job",
		"It reads that job's state, progress, stream and result, until it expires."), a.makeToken)

	op := a.operation(access.ReadResults, "stream", streamCall, "Follow a job until it has finished",
		"The server-sent events are chunk, discard, cap, state, progress and end.")
	op.Responses = map[string]*huma.Response{
		"200": {Description: "OK", Content: map[string]*huma.MediaType{"text/event-stream": {Schema: &huma.Schema{Type: huma.TypeString}}}},
		"204": {Description: "The reader has had the end"},
	}
	register(a, a.forBrowsers(op), a.openStream)
}

func (a *api) openStream(ctx context.Context, input *streamInput) (*huma.StreamResponse, error) {
	job, err := a.Follow(ctx, input.Queue, input.ID)
	if err != nil {
		return nil, err
	}
	from, isOver, err := resume(job.Head, cmp.Or(input.LastEventID, input.After))
	if err != nil {
		return nil, err
	}
	s := &stream{Service: a.Service, table: job.Table, place: from}
	return &huma.StreamResponse{Body: func(call huma.Context) {
		r, w := humago.Unwrap(call)
		if isOver {
			w.WriteHeader(http.StatusNoContent) // EventSource comes back after any other success.
			return
		}
		s.w = w
		s.serve(r)
	}}, nil
}

// A stream is one reader's answer.
type stream struct {
	*operate.Service
	w      http.ResponseWriter
	table  string
	place  place
	sentAt time.Time
}

func (s *stream) serve(r *http.Request) {
	ctx, release, err := s.Hold(r.Context())
	if err != nil {
		WriteProblem(s.w, http.StatusTooManyRequests, err.Error())
		return
	}
	defer release()
	if grant, limited := access.GrantFrom(ctx); limited {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, grant.Ends)
		defer cancel()
	}
	s.w.Header().Set("Content-Type", "text/event-stream")
	s.w.Header().Set("X-Accel-Buffering", "no") // Or nginx would hold the chunks back.
	err = s.sendLine(ctx, "retry: 1000")
	for err == nil && ctx.Err() == nil && r.Method != http.MethodHead {
		err = s.sendNext(ctx)
		if errors.Is(err, memory.ErrFull) || errors.Is(err, errNotNow) {
			wait.Sleep(ctx, tryAgainAfter)
			err = nil
		}
	}
}

var (
	errEnded  = errors.New("the stream has ended")
	errNotNow = errors.New("the job's end could not be read")
)

// sendNext moves the place on only if it has sent the news.
func (s *stream) sendNext(ctx context.Context) error {
	quiet, cancel := context.WithDeadline(ctx, s.sentAt.Add(keepAliveEvery))
	defer cancel()
	news, err := s.News(quiet, s.table, s.place.StreamCursor)
	switch {
	case err != nil && quiet.Err() != nil && ctx.Err() == nil:
		return s.sendLine(ctx, ": keep-alive")
	case err != nil:
		return err
	case news.State == "": // A reader that comes back gets the 404.
		return cmp.Or(s.sendLine(ctx, ": the job is gone"), errEnded)
	}
	events, next := s.place.advance(news)
	isLast := news.State.Finished() && next.After >= news.Events
	if isLast {
		next.Stamp = 0 // Until the end is sent, the job stays news.
	}
	if err := s.send(ctx, events...); err != nil {
		return err
	}
	s.place = next
	if isLast {
		return s.sendEnd(ctx)
	}
	return nil
}

// sendEnd reads the result by itself, as those of all readers would not fit in a poll.
func (s *stream) sendEnd(ctx context.Context) error {
	var head store.Head
	err := memory.InTurn(ctx, func() (err error) {
		head, err = s.Head(ctx, s.table, s.place.ID)
		return err
	})
	switch {
	case err != nil && !operate.IsOutage(err):
		return err
	case err != nil, !head.State.Finished(), head.Run != s.place.Run, head.Events > s.place.After: // It may have been retried since.
		return errNotNow
	default:
		return cmp.Or(s.send(ctx, s.place.end(head)), errEnded)
	}
}

func (s *stream) send(ctx context.Context, events ...event) error {
	if len(events) == 0 {
		return nil
	}
	var size int
	for _, e := range events {
		size += len(e.data) + eventOverhead
	}
	return memory.Send(ctx, s.w, size, func() {
		s.sentAt = time.Now()
		for _, e := range events {
			e.writeTo(s.w)
		}
	})
}

func (s *stream) sendLine(ctx context.Context, line string) error {
	s.sentAt = time.Now()
	return memory.Send(ctx, s.w, len(line), func() { fmt.Fprintf(s.w, "%s\n\n", line) })
}
