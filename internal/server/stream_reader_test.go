package server_test

import (
	"bufio"
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/server/api"
)

type event struct{ name, id, data string }

// A reader takes a stream apart as EventSource does.
type reader struct {
	t     *testing.T
	lines *bufio.Scanner
	seen  []event
}

func follow(t *testing.T, url, lastID string) *reader {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	require.NoError(t, err)
	request.Header.Set("Last-Event-ID", lastID)
	response, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	t.Cleanup(func() { response.Body.Close() })
	require.Equal(t, http.StatusOK, response.StatusCode)
	require.Equal(t, "text/event-stream", response.Header.Get("Content-Type"))
	r := &reader{t: t, lines: bufio.NewScanner(response.Body)}
	r.lines.Buffer(nil, 2<<20)
	return r
}

// next reports false once the stream has been closed, which must be done cleanly.
func (r *reader) next() (e event, ok bool) {
	for r.lines.Scan() {
		switch field, value, _ := strings.Cut(r.lines.Text(), ": "); field {
		case "event":
			e.name = value
		case "id":
			e.id = value
		case "data":
			e.data = value
		case "":
			if e.name != "" {
				r.seen = append(r.seen, e)
				return e, true
			}
		}
	}
	require.NoError(r.t, r.lines.Err())
	return e, false
}

func (r *reader) await(name, data string) event {
	r.t.Helper()
	for {
		e, ok := r.next()
		require.True(r.t, ok, "the stream was closed before %s %s, after %v", name, data, r.seen)
		if e.name == name && strings.Contains(e.data, data) {
			return e
		}
	}
}

// story reads to the end, and returns all the events that have ids.
func (r *reader) story() []event {
	for ok := true; ok; {
		_, ok = r.next()
	}
	return slices.DeleteFunc(slices.Clone(r.seen), func(e event) bool { return e.id == "" })
}

func told(events []event) (lines []string) {
	for _, e := range events {
		lines = append(lines, e.name+" "+e.data)
	}
	return lines
}

// standing returns the chunks that a page would show.
func standing(t *testing.T, events []event) (chunks []string) {
	for _, e := range events {
		switch e.name {
		case "chunk":
			chunks = append(chunks, e.data)
		case "discard":
			var discard struct{ Keep int }
			require.NoError(t, json.Unmarshal([]byte(e.data), &discard))
			chunks = chunks[:discard.Keep]
		}
	}
	return chunks
}

func (s *site) jobToken(t *testing.T, id, query string) string {
	t.Helper()
	return answer[api.JobToken](t, s.call(t, access.Producer, "POST /v1/jobs/"+id+"/token?"+query, "")).Token
}

func (s *site) streamURL(t *testing.T, id, queue string) string {
	t.Helper()
	return s.url + "/v1/jobs/" + id + "/stream?token=" + s.jobToken(t, id, "queue="+queue)
}
