package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"time"
)

// providerLimit is in calls a second.
const providerLimit = 10

// A provider stands in for a model's API.
type provider struct {
	*httptest.Server

	mu                        sync.Mutex
	recent                    []time.Time
	answered, failed, refused int
}

type completion struct {
	Text string `json:"text"`
}

func startProvider() *provider {
	p := &provider{}
	p.Server = httptest.NewServer(p)
	return p
}

func (p *provider) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.recent = slices.DeleteFunc(append(p.recent, time.Now()), func(at time.Time) bool { return time.Since(at) > time.Second })
	turn := r.FormValue("turn")
	switch {
	case len(p.recent) > providerLimit:
		p.refused++
		w.WriteHeader(http.StatusTooManyRequests)
	case turn == "2" && p.failed == 0:
		p.failed++
		w.WriteHeader(http.StatusInternalServerError)
	default:
		p.answered++
		_ = json.NewEncoder(w).Encode(completion{Text: "fact " + turn + " about " + r.FormValue("topic")})
	}
}

func (p *provider) tally() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fmt.Sprintf("The provider answered %d calls, failed %d, and refused %d as too fast.", p.answered, p.failed, p.refused)
}
