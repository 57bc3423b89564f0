package turns

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

const (
	// onlyGroups is what canaryq.begin_claim says of a queue that has groups and no limit.
	onlyGroups = "[]"
	// A queue that had groups so lately will have more, and changing over costs a round trip.
	groupsLinger = time.Minute
	// mostLines bounds the memory of turns, since producers choose priorities.
	mostLines = 256
)

// PlainSQL gates a claim that heeds no group and no limit.
const PlainSQL = `current_setting('canaryq.limits') = ''`

// A Rota is one worker's memory of a queue's limits, and of whose turn it is.
// Each claim's transaction checks the limits, and claims nothing if they have
// changed. So a queue with none pays no round trip to find that out.
type Rota struct {
	Queue string
	// Grouped says that every job has a group, as in a table with a column for them.
	Grouped bool

	mu        sync.Mutex
	stated    string // The limits, as PostgreSQL gave them.
	limits    Limits
	groupsAt  time.Time
	shallowAt time.Time // When groups last had too few jobs for a larger helping.
	served    map[string]string
}

// A Step is one claim's transaction.
type Step struct {
	// InTurn says that the claim must take the rows in [ChosenSQL]. Otherwise it finds its own, if [PlainSQL].
	InTurn bool

	choice  Choice
	assumed string
	helping int
	args    store.Args
	outcome
}

// An outcome is what a step found.
type outcome struct {
	ran            bool // A table may decline to claim.
	stated         string
	chosen, locked int
	more           bool
	served         map[string]string
	nextRate       *float64
}

// Around puts a table's claim between the statements that it depends on.
func (s *Step) Around(source Source, claim func(*pgx.Batch)) func(*pgx.Batch) {
	return func(b *pgx.Batch) { s.queue(b, source, claim) }
}

func (s *Step) queue(b *pgx.Batch, source Source, claim func(*pgx.Batch)) {
	s.ran = true
	b.Queue(`SELECT canaryq.begin_claim($1, $2)`, s.args["queue"], s.InTurn).QueryRow(func(row pgx.Row) error { return row.Scan(&s.stated) })
	if s.InTurn {
		queueChoice(b, s.choice.takeSQL(source), s.args).QueryRow(func(row pgx.Row) error {
			return row.Scan(&s.chosen, &s.locked, &s.more, &s.served)
		})
	}
	claim(b)
	if s.choice.hasRates() {
		b.Queue(nextRateSQL, s.args).QueryRow(func(row pgx.Row) error { return row.Scan(&s.nextRate) })
	}
}

// queueChoice passes a statement and its arguments to canaryq.choose.
func queueChoice(b *pgx.Batch, sql string, named store.Args) *pgx.QueuedQuery {
	sql, args, _ := named.RewriteQuery(context.Background(), nil, sql, nil) // Only strict arguments can fail.
	texts := make([]string, len(args))
	for i, arg := range args {
		texts[i] = "$" + strconv.Itoa(i+1)
		if _, isList := arg.([]string); isList {
			texts[i] += "::text[]"
		} else {
			args[i] = fmt.Sprint(arg)
		}
		texts[i] += "::text"
	}
	return b.Queue("SELECT * FROM canaryq.choose($"+strconv.Itoa(len(args)+1)+", ARRAY["+strings.Join(texts, ", ")+"])", append(args, sql)...)
}

// Arg adds an argument that the source's SQL names.
func (s *Step) Arg(name string, value []string) { s.args[name] = value }

// Claim runs a table's claim, in turns if the queue needs that. It runs it
// again if the limits have changed, or to get past rows that are locked.
func (r *Rota) Claim(ctx context.Context, table Table, request store.ClaimRequest,
	run func(context.Context, store.ClaimRequest, *Step) ([]store.Claimed, error),
) (claimed []store.Claimed, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	outlook := cmp.Or(request.Outlook, &store.Outlook{})
	outlook.MayWait = false
	lock := ""
	for range 4 {
		step := r.step(table, request, lock)
		taken, err := run(ctx, request, step)
		if err == nil && step.ran {
			err = r.learn(step)
		}
		if claimed == nil {
			claimed = taken
		} else {
			claimed = append(claimed, taken...)
		}
		switch {
		case err != nil && len(claimed) > 0: // These are leased, and must run. A fault that lasts fails the next claim.
			return claimed, nil
		case err != nil:
			return nil, err
		case !step.ran:
			return claimed, nil
		case !step.held():
			continue
		}
		if step.helping > 1 && step.chosen < request.Limit { // It may have stopped at too few groups.
			step.more, r.shallowAt = true, time.Now()
		}
		outlook.Limited, outlook.More = len(r.limits) > 0, step.more && len(taken) > 0
		outlook.MayWait = !step.choice.hasRates() && lock == ""
		outlook.PassedOver = outlook.PassedOver || len(taken) < step.chosen
		if step.nextRate != nil {
			outlook.NextStart = max(time.Duration(*step.nextRate*float64(time.Second)), time.Nanosecond)
		}
		if step.locked == step.chosen || lock != "" {
			return claimed, nil
		}
		request.Limit, lock = request.Limit-len(taken), "FOR NO KEY UPDATE SKIP LOCKED"
	}
	outlook.More = true // The limits keep changing.
	return claimed, nil
}

func (r *Rota) step(table Table, request store.ClaimRequest, lock string) *Step {
	s := &Step{InTurn: r.inTurn() || request.Passing, args: store.Args{"queue": r.Queue}}
	if !s.InTurn {
		return s
	}
	s.assumed = cmp.Or(r.stated, onlyGroups)
	s.args["kinds"], s.args["only"], s.args["limit"], s.args["limits"] = request.Kinds.Kinds, request.Kinds.Only, request.Limit, s.assumed
	s.helping = r.helping(request)
	s.args["served"], s.args["helping"] = r.servedJSON(), s.helping
	s.choice = Choice{
		Table: table, Limits: r.limits, Kinds: request.Kinds, Orders: true, Lock: lock, Helping: "@helping::integer", served: "@served",
		Most: `(SELECT CASE WHEN coalesce(nullif(current_setting('canaryq.limits'), ''), '` + onlyGroups + `') = @limits::text THEN @limit::integer ELSE 0 END)`,
	}
	return s
}

// helping is one job, unless jobs are so brief that nobody holds a slot for long.
// Finding a group then costs more than running its job, so a large claim takes several.
func (r *Rota) helping(request store.ClaimRequest) int {
	const fewestGroups, most = 16, 16
	if !request.Brief || time.Since(r.shallowAt) < 250*time.Millisecond {
		return 1
	}
	return min(max(request.Limit/fewestGroups, 1), most)
}

func (r *Rota) inTurn() bool {
	return r.Grouped || r.stated != "" || time.Since(r.groupsAt) < groupsLinger
}

func (r *Rota) servedJSON() string {
	served, _ := json.Marshal(r.served) // Strings always encode.
	return string(served)
}

// Next is the choice of up to @limit jobs that the next claim would make, unless that is a plain one.
func (r *Rota) Next(table Table, kinds store.KindFilter) (choice Choice, inTurn bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return Choice{Table: table, Limits: r.limits, Kinds: kinds, Most: "@limit::integer", Orders: true, served: mapping.Literal(r.servedJSON())}, r.inTurn()
}

// held reports whether the limits were as the step assumed.
func (s *Step) held() bool {
	return s.stated == s.assumed || s.stated == "" && s.assumed == onlyGroups
}

func (r *Rota) learn(s *Step) error {
	if s.stated == onlyGroups {
		r.groupsAt = time.Now()
	}
	if r.served == nil || len(r.served)+len(s.served) > mostLines {
		r.served = map[string]string{}
	}
	maps.Copy(r.served, s.served)
	if s.stated == r.stated {
		return nil
	}
	var limits Limits
	if err := json.Unmarshal([]byte(cmp.Or(s.stated, onlyGroups)), &limits); err != nil {
		return err
	}
	r.stated, r.limits = s.stated, limits
	return nil
}
