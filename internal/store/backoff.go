package store

import (
	"slices"
	"sync"
	"time"
)

// Supabase's pooler shuts a client's address out after 10 refused logins in refusalWindow.
const refusalWindow = 150 * time.Second

// The pause after the first refusal in a window, after the second, and after each later one.
// That makes 8 logins in a window, and leaves room for the direct URL's first.
var loginPauses = []time.Duration{2 * time.Second, 8 * time.Second, 24 * time.Second}

// A backoff spaces out logins that are being refused. A success does not reset it, since the server goes on counting.
type backoff struct {
	mu       sync.Mutex
	refusals []time.Time
	until    time.Time
}

func (b *backoff) refused(now time.Time) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.refusals = slices.DeleteFunc(b.refusals, func(at time.Time) bool { return now.Sub(at) > refusalWindow })
	pause := loginPauses[min(len(b.refusals), len(loginPauses)-1)]
	b.refusals = append(b.refusals, now)
	if b.until.Before(now) {
		b.until = now
	}
	b.until = b.until.Add(pause)
}

// end is when a refused login may be tried again.
func (b *backoff) end() time.Time {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.until
}
