package limits

import (
	"cmp"
	"encoding/json"
	"maps"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
)

const (
	// onlyGroups is what canaryq.begin_claim says of a queue that has groups and no limit.
	onlyGroups = "[]"
	// A queue that had groups so lately will have more, and changing over costs a round trip.
	groupsLinger = time.Minute
	// mostLines bounds the memory of turns, since producers choose priorities.
	mostLines = 256
)

// A Chooser is one worker's memory of a queue's limits, and of whose turn it is.
// Each claim's transaction checks the limits, and claims nothing if they have
// changed. So a queue with none pays no round trip to find that out.
type Chooser struct {
	// Grouped says that every job has a group, as in a table with a column for them.
	Grouped bool

	mu        sync.Mutex
	stated    string // The limits, as PostgreSQL gave them.
	limits    Limits
	choices   map[choiceKey]string // Rendered for those limits.
	groupsAt  time.Time
	shallowAt time.Time // When groups last had too few jobs for several a turn.
	served    map[string]string
}

type choiceKey struct {
	*store.Templates
	Search
}

// A Step is one claim's transaction.
type Step struct {
	// InTurn says that the claim must take the rows in the setting canaryq.chosen.
	// Otherwise it finds its own, provided that the setting canaryq.limits is empty.
	InTurn bool

	chooser *Chooser
	search  Search
	assumed string
	perTurn int
	args    store.Args

	// What it found.
	ran            bool // A table may decline to claim.
	stated         string
	chosen, locked int
	more           bool
	served         map[string]string
	nextRate       *time.Duration
}

// Around puts a table's claim between the statements that it depends on. If ids is not nil, it chooses among those.
func (s *Step) Around(sql store.Statements, ids []string, claim func(*pgx.Batch)) func(*pgx.Batch) {
	return func(b *pgx.Batch) {
		s.ran = true
		b.Queue(`SELECT canaryq.begin_claim($1, $2)`, sql.Queue, s.InTurn).QueryRow(func(row pgx.Row) error { return row.Scan(&s.stated) })
		if s.InTurn {
			s.search.ByID = ids != nil
			s.args["queue"], s.args["ids"] = sql.Queue, ids
			b.Queue(s.chooser.choice(sql, s.search), viaChoose(s.args)).QueryRow(func(row pgx.Row) error {
				return row.Scan(&s.chosen, &s.locked, &s.more, &s.served)
			})
		}
		claim(b)
		if s.chooser.limits.HasRates() {
			sql.Bind("next rate", nil, nil).QueueRow(b, &s.nextRate)
		}
	}
}

func (c *Chooser) choice(sql store.Statements, search Search) string {
	key := choiceKey{sql.Templates, search}
	if c.choices == nil {
		c.choices = map[choiceKey]string{}
	}
	if c.choices[key] == "" {
		c.choices[key] = sql.Bind("choose", Choice{c.limits, search}, nil).SQL
	}
	return c.choices[key]
}

// Claim runs a table's claim, in turns if the queue needs that. It runs it
// again if the limits have changed, or to get past rows that are locked.
func (c *Chooser) Claim(request store.ClaimRequest, run func(store.ClaimRequest, *Step) ([]store.Claimed, error)) ([]store.Claimed, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	outlook := cmp.Or(request.Outlook, &store.Outlook{})
	outlook.MayWait = false
	var claimed []store.Claimed
	skipLocked := false
	for range 4 {
		step := c.step(request, skipLocked)
		taken, err := run(request, step)
		if err == nil && step.ran {
			err = c.learn(step)
		}
		if claimed == nil {
			claimed = taken
		} else {
			claimed = append(claimed, taken...)
		}
		switch {
		case err != nil && len(claimed) == 0:
			return nil, err
		case err != nil || !step.ran: // What is leased must run. A fault that lasts fails the next claim.
			return claimed, nil
		case !step.held():
			continue
		}
		if step.perTurn > 1 && step.chosen < request.Limit { // It may have stopped at too few groups.
			step.more = true
			c.shallowAt = time.Now()
		}
		outlook.Limited = len(c.limits) > 0
		outlook.More = step.more && len(taken) > 0
		outlook.MayWait = !c.limits.HasRates() && !skipLocked
		outlook.PassedOver = outlook.PassedOver || len(taken) < step.chosen
		if step.nextRate != nil {
			outlook.NextStart = max(*step.nextRate, time.Nanosecond)
		}
		if step.locked == step.chosen || skipLocked {
			return claimed, nil
		}
		request.Limit -= len(taken)
		skipLocked = true
	}
	outlook.More = true // The limits keep changing.
	return claimed, nil
}

func (c *Chooser) step(request store.ClaimRequest, skipLocked bool) *Step {
	s := &Step{chooser: c, InTurn: c.Grouped || c.stated != "" || time.Since(c.groupsAt) < groupsLinger || request.Passing}
	if !s.InTurn {
		return s
	}
	s.assumed = cmp.Or(c.stated, onlyGroups)
	s.perTurn = c.perTurn(request)
	s.search = Search{ForWorker: true, InClaim: true, OnlyKinds: request.Kinds.Only, SkipLocked: skipLocked}
	served, _ := json.Marshal(c.served) // Strings always encode.
	s.args = store.Args{
		"kinds": request.Kinds.Kinds, "only": request.Kinds.Only, "limit": request.Limit,
		"limits": s.assumed, "served": string(served), "per_turn": s.perTurn,
	}
	return s
}

// perTurn is how many jobs a group may have in one turn, if more groups wait than fit. That is one, unless
// jobs are so brief that nobody holds a slot for long. Finding a group then costs more than running its job.
func (c *Chooser) perTurn(request store.ClaimRequest) int {
	const fewestGroups, most = 16, 16
	if !request.Brief || time.Since(c.shallowAt) < 250*time.Millisecond {
		return 1
	}
	return min(max(request.Limit/fewestGroups, 1), most)
}

// Next is the choice that the next claim would make, unless that is a plain one.
func (c *Chooser) Next(request store.ClaimRequest) (choice Choice, args store.Args, inTurn bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.step(request, false)
	s.search.InClaim = false
	return Choice{c.limits, s.search}, s.args, s.InTurn
}

// held reports whether the limits were as the step assumed.
func (s *Step) held() bool {
	return s.stated == s.assumed || s.stated == "" && s.assumed == onlyGroups
}

func (c *Chooser) learn(s *Step) error {
	if s.stated == onlyGroups {
		c.groupsAt = time.Now()
	}
	if c.served == nil || len(c.served)+len(s.served) > mostLines {
		c.served = map[string]string{}
	}
	maps.Copy(c.served, s.served)
	if s.stated == c.stated {
		return nil
	}
	var limits Limits
	if err := json.Unmarshal([]byte(cmp.Or(s.stated, onlyGroups)), &limits); err != nil {
		return err
	}
	c.stated, c.limits = s.stated, limits
	clear(c.choices)
	return nil
}
