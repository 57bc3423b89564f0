package store

import (
	"cmp"
	"strconv"
	"sync"
	"time"
)

// Args has the arguments that every claim takes.
func (r ClaimRequest) Args(token int64) Args {
	const longestText = 1 << 30
	return Args{
		"limit": r.Limit, "length": r.Lease, "kinds": r.Kinds.Kinds, "only": r.Kinds.Only, "worker": r.Worker,
		"inline": cmp.Or(r.Inline, longestText), "token": token,
	}
}

// CheckInline leaves a job unloaded if its claim did not bring all of its payload.
func (r ClaimRequest) CheckInline(c *Claimed) {
	c.Unloaded = c.Job.Payload == nil || r.Inline > 0 && len(c.Job.Payload) > r.Inline
	if c.Unloaded {
		c.Job.Payload = nil
	}
}

// A Position has, as text, a row's value for each key in the order of claims. Nil is NULL.
type Position []*string

// AddTo adds the values as @from0 and so on.
func (p Position) AddTo(args Args) {
	for i, value := range p {
		args["from"+strconv.Itoa(i)] = value
	}
}

// A Cursor has each claim of a backlog go on from the last. Finished jobs leave dead
// entries at the front of the index until a vacuum, and every claim would read them all.
type Cursor struct {
	// Life is the longest that a job waits if it is put in front of the cursor unannounced.
	Life time.Duration
	// After is how many jobs in full claims, one after another, make a backlog.
	After int

	mu     sync.Mutex
	at     Position
	ends   time.Time
	streak int
}

// Claim runs a table's claim, from a position or nil for the front. If that was full, it returns its last row's position.
func (c *Cursor) Claim(request ClaimRequest, claim func(ClaimRequest, Position) ([]Claimed, Position, error)) ([]Claimed, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streak < c.After || !request.Continues || time.Now().After(c.ends) {
		c.at = nil
		c.ends = time.Now().Add(c.Life)
	}
	claimed, last, err := claim(request, c.at)
	if err == nil && len(c.at) > 0 && len(claimed) < request.Limit {
		// The caller takes a short batch for an empty queue, so search again from the
		// front. An error here comes back in the next claim.
		var more []Claimed
		request.Limit -= len(claimed)
		more, last, _ = claim(request, nil)
		claimed = append(claimed, more...)
	}
	c.at = last
	c.streak += len(claimed)
	if len(last) == 0 {
		c.streak = 0
	}
	return claimed, err
}
