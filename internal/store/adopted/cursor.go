package adopted

import (
	"strconv"
	"sync"
	"time"

	"github.com/canaryq/canaryq/internal/store"
)

// Finished rows leave dead entries at the front of the index until a vacuum, and every
// claim would read them all. In a long backlog a claim goes on from the last one instead.
const (
	// longBacklog is the rows in full claims, one after another, whose dead entries begin to count.
	longBacklog = 5000
	// cursorLife is the longest that a row waits if it is put in front of the cursor.
	cursorLife = 100 * time.Millisecond
)

// A position has, as text, a row's value for each of the mapping's order keys. Nil is NULL.
type position []*string

type cursor struct {
	mu     sync.Mutex
	at     position
	ends   time.Time
	streak int
}

// from returns where a claim begins, or nil for the front.
func (c *cursor) from(request store.ClaimRequest) position {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.streak < longBacklog || !request.Continues || time.Now().After(c.ends) {
		c.at, c.ends = nil, time.Now().Add(cursorLife)
	}
	return c.at
}

// moveTo takes the last row of a claim, which has none unless it was full.
func (c *cursor) moveTo(last position, rows int, fromFront bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.at, c.streak = last, c.streak+rows; len(last) == 0 {
		c.at = nil
		if fromFront {
			c.streak = 0
		}
	}
}

// narrow confines the branch that a position is in to the rows from there on, and adds the arguments for that.
func (t *Table) narrow(branches []string, from position, args store.Args) []string {
	branch, bounds := 0, ""
	for i, key := range t.m.OrderKeys()[:len(from)] {
		if from[i] == nil {
			bounds += " AND " + key + " IS NULL"
			continue
		}
		name := "from" + strconv.Itoa(i)
		args[name] = *from[i]
		if i == 0 && t.m.Priority != "" { // With =, an index by age alone would give the order too.
			bounds += " AND " + key + " BETWEEN @" + name + " AND @" + name
			continue
		}
		if i == 0 { // The rows with no run time have the first branch, if there are two.
			branch = len(t.m.DueBranches()) - 1
		}
		branches[branch] += bounds + " AND " + key + " >= @" + name
		break
	}
	return branches
}
