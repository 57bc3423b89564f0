package api

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// An event is a server-sent event. Its data is one line of JSON, and it has an id if it moves the reader on.
type event struct {
	name, id string
	data     []byte
}

func (e event) writeTo(w io.Writer) {
	if e.id != "" {
		fmt.Fprintf(w, "id: %s\n", e.id)
	}
	fmt.Fprintf(w, "event: %s\ndata: %s\n\n", e.name, e.data)
}

// A place is what a reader has been sent.
type place struct {
	store.StreamCursor
	state    jobs.State
	progress string
}

// endMark follows the id of the event "end", so that a reader who comes back with it can be told to stop.
const endMark = "-end"

// eventID has the run too if that is an adopted row's, as a later job may have the same id.
func (p place) eventID() string {
	if p.Run < 0 {
		return fmt.Sprintf("%d-%d", p.After, -p.Run)
	}
	return strconv.Itoa(p.After)
}

var eventIDForm = regexp.MustCompile(`^(\d{1,9})(-\d{1,18})?(` + endMark + `)?$`)

// resume returns the place after an event's id, and whether nothing is left to send.
func resume(head store.Head, lastID string) (p place, isOver bool, err error) {
	p.ID, p.Run = head.ID, head.Run
	lastID = strings.ToLower(strings.TrimSpace(lastID))
	if lastID == "" {
		return p, false, nil
	}
	parts := eventIDForm.FindStringSubmatch(lastID)
	if parts != nil {
		p.After, _ = strconv.Atoi(parts[1]) // The form has checked both.
		if parts[2] != "" {
			p.Run, _ = strconv.ParseInt(parts[2], 10, 64)
		}
	}
	if parts == nil || p.Run == head.Run && p.After > head.Events {
		return p, false, refusal.Invalid.Errorf("%.40q is not the id of an event of this stream: leave it out to read from the start", lastID)
	}
	return p, parts[3] != "" && head.State.Finished() && p.Run == head.Run && p.After == head.Events, nil
}

// advance returns the events that tell the news, and the place after them.
func (p place) advance(news *store.News) (events []event, next place) {
	tellState := func() {
		if p.state != news.State {
			p.state = news.State
			events = append(events, event{name: "state", data: fmt.Appendf(nil, `{"state":%q}`, news.State)})
		}
	}
	if p.Run != news.Run {
		hadAny := p.After > 0
		p.Run, p.After = news.Run, 0
		if hadAny {
			events = append(events, event{"discard", p.eventID(), []byte(`{"keep":0,"reason":"restarted"}`)})
		}
	}
	if news.State == jobs.Running { // Any other state follows the chunks.
		tellState()
	}
	for _, stored := range news.Page {
		p.After = stored.Number
		if stored.Kind == "cap" {
			stored.Body = []byte(`{"message":"The stream has reached its cap of 16 MiB, and takes no more chunks."}`)
		}
		events = append(events, event{stored.Kind, p.eventID(), stored.Body})
	}
	p.After, p.Stamp = news.Through, news.Stamp
	if news.Progress != nil && string(news.Progress) != p.progress {
		p.progress = string(news.Progress)
		events = append(events, event{name: "progress", data: news.Progress})
	}
	if news.Through >= news.Events {
		tellState()
	}
	return events, p
}

func (p place) end(head store.Head) event {
	data, _ := json.Marshal(statusOf(head)) // PostgreSQL has written its JSON.
	return event{"end", p.eventID() + endMark, data}
}
