package operate

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/wait"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// Streams are polled, since a NOTIFY for each chunk would slow every worker and would not cross a pooler.
const (
	pollEvery      = 20 * time.Millisecond
	pollAgainAfter = 500 * time.Millisecond // While the database is away.
)

// polls has the readers that wait for news. Each table that has any is polled by one goroutine, for all of them.
type polls struct {
	mu      sync.Mutex
	byTable map[string]map[*reader]bool
}

type reader struct {
	cursor store.StreamCursor
	news   *store.News
	err    error
	served chan struct{}
}

// News waits until a followed job is not as the cursor has seen it. It outlasts a restart of the database.
func (s *Service) News(ctx context.Context, table string, cursor store.StreamCursor) (*store.News, error) {
	r := &reader{cursor: cursor, served: make(chan struct{})}
	if s.polls.join(table, r) {
		go s.poll(table)
	}
	select {
	case <-r.served:
		return r.news, r.err
	case <-ctx.Done():
		s.polls.leave(table, r)
		return nil, ctx.Err()
	}
}

func (s *Service) poll(table string) {
	for readers := s.polls.waiting(table); readers != nil; readers = s.polls.waiting(table) {
		var news []*store.News
		streams, err := s.streams(s.open, table)
		if err == nil {
			news, err = streams.Poll(s.open, xslices.Map(readers, func(r *reader) store.StreamCursor { return r.cursor }))
		}
		if err != nil && (s.open.Err() != nil || IsOutage(err)) {
			time.Sleep(pollAgainAfter)
			continue
		}
		if err != nil {
			s.Logger.Warn("cannot read the streams of jobs, and closes them", "streams", len(readers), "error", describe(err))
		}
		for i, r := range readers {
			switch {
			case err != nil:
				r.err = err
			case news[i] != nil:
				r.news = news[i]
			default:
				continue
			}
			s.polls.leave(table, r)
			close(r.served)
		}
		wait.Sleep(s.open, pollEvery)
	}
}

// IsOutage reports whether the database is away or held up, and may come back.
func IsOutage(err error) bool {
	return refusal.KindOf(err) == 0 && (store.TimedOut(err) || store.Classify(err).Cause == queue.NoConnection)
}

// join reports whether the table needs a goroutine.
func (p *polls) join(table string, r *reader) (isFirst bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.byTable == nil {
		p.byTable = map[string]map[*reader]bool{}
	}
	isFirst = p.byTable[table] == nil
	if isFirst {
		p.byTable[table] = map[*reader]bool{}
	}
	p.byTable[table][r] = true
	return isFirst
}

func (p *polls) leave(table string, r *reader) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.byTable[table], r)
}

// waiting returns nil if the table has no readers, and its goroutine must then end.
func (p *polls) waiting(table string) []*reader {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.byTable[table]) == 0 {
		delete(p.byTable, table)
	}
	return slices.Collect(maps.Keys(p.byTable[table]))
}
