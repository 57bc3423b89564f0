package store

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"

	"github.com/canaryq/canaryq/jobs"
)

const (
	// These bound what one poll reads for one reader, and for all. A page may pass its bytes by one chunk.
	pageEvents, pollEvents = 1000, 10_000
	pageBytes, pollBytes   = 256 << 10, 4 << 20
	// mostResult is for an adopted table, whose column may hold anything.
	mostResult = 8 << 20
)

// Streams reads a table's jobs for those who follow them.
type Streams struct{ sql Statements }

// A StreamCursor is what a reader has seen.
type StreamCursor struct {
	ID    string
	Run   int64
	After int   // The number of an event of that run.
	Stamp int64 // That of its last [Head], or zero.
}

// A Head is a job as it is now.
type Head struct {
	ID       string     // As the table writes it.
	State    jobs.State // Empty if there is no such job.
	Progress json.RawMessage
	Result   json.RawMessage
	Run      int64 // Zero for an adopted table's row that has none.
	Events   int
	// Stamp changes with the state, the progress and the run.
	Stamp int64
}

// A StreamEvent is a chunk, a discard, or the cap of the chunks.
type StreamEvent struct {
	Number int
	Kind   string
	Body   []byte
}

// News is what a reader has not seen. The events are all those up to the number Through.
type News struct {
	Head
	Page    []StreamEvent
	Through int
}

// Head reads one job, with its result. If it is known to have been the queue's, it is also found outside an adopted table's scope.
func (s Streams) Head(ctx context.Context, id string, known bool) (Head, error) {
	found, err := s.heads(ctx, []StreamCursor{{ID: id}}, known, true)
	if err != nil {
		return Head{}, err
	}
	return found[0].Head, nil
}

// Poll returns the news for each cursor, or nil. It takes two statements at most, however many they are.
func (s Streams) Poll(ctx context.Context, cursors []StreamCursor) ([]*News, error) {
	found, err := s.heads(ctx, cursors, true, false)
	if err != nil {
		return nil, err
	}
	behind := slices.DeleteFunc(slices.Clone(found), func(n *News) bool { return n == nil || n.Through >= n.Events })
	if len(behind) == 0 {
		return found, nil
	}
	// Readers that keep up go first, so that a crowd which begins a long stream delays none of them.
	slices.SortStableFunc(behind, func(a, b *News) int { return cmp.Compare(a.Events-a.Through, b.Events-b.Through) })
	return found, s.fillPages(ctx, behind)
}

func (s Streams) heads(ctx context.Context, cursors []StreamCursor, known, withResults bool) ([]*News, error) {
	n := len(cursors)
	ids, stamps, afters := make([]string, n), make([]int64, n), make([]int, n)
	for i, cursor := range cursors {
		ids[i], stamps[i], afters[i] = cursor.ID, cursor.Stamp, cursor.After
	}
	args := Args{"ids": ids, "known": known, "stamps": stamps, "afters": afters, "most_result": mostResult}
	found := make([]*News, n)
	var position int
	var h Head
	into := []any{&position, &h.ID, &h.State, (*[]byte)(&h.Progress), (*[]byte)(&h.Result), &h.Run, &h.Events, &h.Stamp}
	err := s.sql.Bind("follow", withResults, args).Each(ctx, into, func() error {
		news := &News{Head: h}
		if cursor := cursors[position-1]; cursor.Run == h.Run {
			news.Through = cursor.After
		}
		found[position-1] = news
		return nil
	})
	return found, err
}

func (s Streams) fillPages(ctx context.Context, behind []*News) error {
	var runs []int64
	var afters, lasts []int
	room := pollEvents
	for _, news := range behind {
		taken := min(news.Events-news.Through, pageEvents, room)
		room -= taken
		runs = append(runs, news.Run)
		afters = append(afters, news.Through)
		news.Through += taken
		lasts = append(lasts, news.Through)
	}
	args := Args{"runs": runs, "afters": afters, "lasts": lasts, "page_bytes": pageBytes, "all_bytes": pollBytes}
	var position int
	var event StreamEvent
	return s.sql.Bind("stream pages", nil, args).Each(ctx, []any{&position, &event.Number, &event.Kind, &event.Body}, func() error {
		news := behind[position-1]
		if event.Body == nil {
			news.Through = min(news.Through, event.Number-1)
		} else {
			news.Page = append(news.Page, event)
		}
		return nil
	})
}
