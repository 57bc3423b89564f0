package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/handlers/callback"
)

// The ledger has each lease's start and end, and each outcome. Triggers write it in
// the transaction that makes the change, so a crash loses both or neither.
const ledgerSQL = `
	CREATE TABLE lease_events (queue text, job bigint, token bigint, change integer, checkpoint jsonb, expires timestamptz,
		worker text DEFAULT current_setting('application_name'),
		tx xid8 DEFAULT pg_current_xact_id(), began timestamptz DEFAULT now(), at timestamptz DEFAULT clock_timestamp());
	CREATE TABLE outcomes (queue text, job bigint, state text, said text,
		tx xid8 DEFAULT pg_current_xact_id(), at timestamptz DEFAULT clock_timestamp());
	CREATE TABLE first_ticks (queue text, at timestamptz);
	CREATE TABLE books (job bigint, resumed_at jsonb);
	CREATE INDEX ON lease_events (began);
	CREATE INDEX ON outcomes (at);
	GRANT INSERT ON lease_events, outcomes, books TO {worker};

	CREATE FUNCTION note_job() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF OLD.state = 'running' THEN
			INSERT INTO public.lease_events VALUES (OLD.queue, OLD.id, abs(OLD.lease_token), -1, NULL, OLD.lease_until);
		END IF;
		IF NEW.state = 'running' THEN
			INSERT INTO public.lease_events VALUES (NEW.queue, NEW.id, NEW.lease_token, 1, NEW.checkpoint);
		ELSIF NEW.state = 'done' THEN
			INSERT INTO public.outcomes VALUES (NEW.queue, NEW.id, NEW.state, NEW.result);
		ELSIF NEW.errors IS DISTINCT FROM OLD.errors AND NEW.state <> 'cancelled' THEN
			INSERT INTO public.outcomes VALUES (NEW.queue, NEW.id, NEW.state, NEW.errors -> -1 ->> 'error');
		END IF;
		RETURN NULL;
	END $$;
	CREATE TRIGGER note AFTER UPDATE ON canaryq.jobs FOR EACH ROW
	WHEN (OLD.state <> NEW.state OR abs(OLD.lease_token) <> abs(NEW.lease_token)) EXECUTE FUNCTION note_job();

	CREATE FUNCTION note_lease() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		IF abs(OLD.token) IS DISTINCT FROM abs(NEW.token) THEN
			INSERT INTO public.lease_events SELECT OLD.queue, OLD.job_id::bigint, abs(OLD.token), -1, NULL, OLD.lease_until
				WHERE OLD.token IS NOT NULL;
			INSERT INTO public.lease_events SELECT NEW.queue, NEW.job_id::bigint, NEW.token, 1 WHERE NEW.token IS NOT NULL;
		END IF;
		RETURN NULL;
	END $$;
	CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON canaryq.leases FOR EACH ROW EXECUTE FUNCTION note_lease();

	CREATE FUNCTION note_task() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO public.outcomes VALUES ('{queue}-tasks', NEW.id, replace(NEW.status, 'failed', 'dead'), NEW.result);
		RETURN NULL;
	END $$;
	CREATE TRIGGER note AFTER UPDATE ON tasks FOR EACH ROW WHEN (NEW.status IN ('done', 'failed')) EXECUTE FUNCTION note_task();

	CREATE FUNCTION note_schedule() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
		INSERT INTO public.first_ticks VALUES (NEW.queue, NEW.next_run_at);
		RETURN NULL;
	END $$;
	CREATE TRIGGER note AFTER INSERT ON canaryq.schedules FOR EACH ROW EXECUTE FUNCTION note_schedule();

	CREATE VIEW every_job AS
		SELECT queue::text COLLATE "default", id AS job, kind::text COLLATE "default", group_key::text COLLATE "default" AS grp,
			state::text COLLATE "default", payload FROM canaryq.jobs WHERE id > 0
		UNION ALL SELECT '{queue}-tasks', id, kind, tenant, replace(status, 'failed', 'dead'), payload FROM tasks`

// A lease is one that the ledger saw from its start to its end.
type lease struct {
	Queue, ID, Kind string
	Token           int64
	Worker          string
	Began, Ended    time.Time
	// State and Said are those of the outcome that ended it, if one did.
	State, Said string
}

func (l lease) String() string {
	return fmt.Sprintf("%s job %s of %s on %s, from %s to %s: %q %s",
		l.Kind, l.ID, l.Queue, l.Worker, stamp(l.Began), stamp(l.Ended), l.State, l.Said)
}

func (l lease) endedItsJob() bool { return l.State == "done" || l.State == "dead" }

// signed reports whether a ticket was this lease's.
func (l lease) signed(encoded string) bool {
	ticket, ok := callback.DecodeTicket(encoded)
	return ok && ticket.Queue == l.Queue && ticket.ID == l.ID && ticket.SignedWith(l.Token)
}

func (c *chaos) leases() []lease {
	c.sql(`ANALYZE`)
	rows, _ := c.Admin.Query(c.t.Context(), `
		SELECT queue, job::text, kind, token, s.worker, s.began, e.at, coalesce(o.state, ''), coalesce(said, '')
		FROM lease_events s JOIN lease_events e USING (queue, job, token) JOIN every_job USING (queue, job)
		LEFT JOIN (SELECT queue AS q, job AS j, state, said, tx FROM outcomes) o ON (q, j, o.tx) = (queue, job, e.tx)
		WHERE s.change = 1 AND e.change = -1 ORDER BY s.began`)
	leases, err := pgx.CollectRows(rows, pgx.RowToStructByPos[lease])
	require.NoError(c.t, err)
	return leases
}

// checkLedger holds that no job was lost, that each outcome came from the attempt
// that held the lease, and that a fault is to blame for each repeat.
func (c *chaos) checkLedger(l *load) {
	for name, ids := range l.committed {
		c.none("a committed job is gone",
			`unnest($2::text[]::bigint[]) job WHERE NOT EXISTS (SELECT FROM every_job e WHERE (e.queue, e.job) = ($1, job.job))`, name, ids)
	}
	c.none("a job ended otherwise than its handler said",
		`every_job WHERE state <> 'cancelled' AND (state = 'dead') <> (payload = '`+failsForGood+`')`)
	c.none("a job did not end exactly once",
		`every_job LEFT JOIN (SELECT queue, job, count(*) FROM outcomes WHERE state IN ('done', 'dead') GROUP BY 1, 2) ends
		USING (queue, job) WHERE coalesce(count, 0) <> (state <> 'cancelled')::integer`)
	c.none("an outcome ended no lease",
		`outcomes o WHERE NOT EXISTS (SELECT FROM lease_events e WHERE (e.queue, e.job, e.tx, e.change) = (o.queue, o.job, o.tx, -1))`)
	c.none("a job was cancelled for no reason",
		`canaryq.jobs WHERE state = 'cancelled' AND after IS NULL AND expires_at IS NULL AND id <> ALL ($1::text[]::bigint[])`,
		append(l.cancelled, "0"))
	c.none("a job outlived its cancellation", `canaryq.jobs WHERE state <> 'cancelled' AND id = ANY ($1::text[]::bigint[])`, l.cancelled)

	c.none("a worker ended another's live lease", `lease_events s JOIN lease_events e USING (queue, job, token)
		WHERE s.change = 1 AND e.change = -1 AND e.worker LIKE 'worker%' AND e.worker <> s.worker AND e.at < e.expires`)

	leases := c.leases()
	tied := c.checkFencing(leases)
	repeats := c.blame(leases)
	c.checkRuns(leases)
	c.t.Logf("%d jobs, %d repeats, %d outcomes tied to their leases", c.some(`every_job`), repeats, tied)
}

// checkFencing returns how many outcomes had a ticket to check.
func (c *chaos) checkFencing(leases []lease) (tied int) {
	for _, l := range leases {
		_, answer, _ := strings.Cut(l.Said, "{")
		if !strings.Contains(answer, `"ticket"`) {
			assert.False(c.t, l.State == "done" && slices.Contains(httpKinds, l.Kind), "the result is missing: %s", l)
			continue
		}
		tied++
		assert.True(c.t, l.signed(decode[reply](c.t, strings.NewReader("{"+answer)).Ticket), "another attempt's reply was recorded: %s", l)
	}
	assert.Positive(c.t, tied)
	return tied
}

// blame holds that each run after a job's first has a lease that a fault cut short,
// and that no fault has more of those than its workers can have had in flight.
func (c *chaos) blame(leases []lease) (repeats int) {
	type loss struct {
		strike        int
		queue, worker string
	}
	unexplained := c.handlers.runs()
	losses := map[loss]int{}
	ofJob := map[jobKey][]lease{}
	for key := range unexplained {
		unexplained[key]--
		repeats += unexplained[key]
	}
	for _, l := range leases {
		key := jobKey{l.Queue, l.ID}
		again, ran := unexplained[key]
		assert.False(c.t, l.endedItsJob() && !ran && l.Kind != "workflow", "it never ran: %s", l)
		if again == 0 {
			continue
		}
		ofJob[key] = append(ofJob[key], l)
		for i, s := range c.struck {
			// A slot's last outcome may still be unwritten while it runs the next job.
			if from := (loss{i, l.Queue, l.Worker}); !l.endedItsJob() && s.couldCut(l) && losses[from] < 2*chaosSlots {
				losses[from]++
				unexplained[key]--
				break
			}
		}
	}
	for key, again := range unexplained {
		assert.Zero(c.t, again, "job %v ran again, with no fault to blame: %v", key, ofJob[key])
	}
	return repeats
}

func (s strike) couldCut(l lease) bool {
	hit := s.takes == everyWorker || s.takes == itsVictim && l.Worker == fmt.Sprint("worker", s.victim)
	return hit && l.Began.Before(s.healed.Add(time.Second)) && l.Ended.After(s.began)
}
