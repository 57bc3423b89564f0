package adopt_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// A disagreement is a table that contradicts the obvious mapping.
type disagreement struct {
	name, columns, rows, more string
	options                   adopt.Options
	about                     string // The question has this,
	answer                    string // and so do the flags of the right answer,
	runs                      string // after which just these rows run.
}

const (
	made = `created_at timestamptz NOT NULL DEFAULT now()`
	// These end a row of a table that has made.
	lastWeek, lastHour = `now() - interval '7 days')`, `now() - interval '1 hour')`
)

func (f *fixture) settle(t *testing.T, cases []disagreement) {
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, `+c.columns+`); `+c.more)
			for row := range strings.SplitSeq(c.rows, ";") {
				if row != "" {
					f.Exec(t, `INSERT INTO app.jobs VALUES `+row)
				}
			}
			_, err := f.prepare(t, c.options)
			requireStop(t, err, c.about)
			question, _ := errors.AsType[*adopt.FlagError](err)
			i := slices.IndexFunc(question.Answers, func(a adopt.Answer) bool { return strings.Contains(strings.Join(a.Flags, " "), c.answer) })
			require.GreaterOrEqual(t, i, 0, question.Answers)
			plan := f.plan(t, answered(c.options, question.Answers[i]))
			assert.ElementsMatch(t, strings.Fields(c.runs), plan.Next)

			_, err = adopt.Prepare(t.Context(), f.adopter, plan.ExplicitOptions(), nil)
			require.NoError(t, err, "a saved mapping keeps the answer")
			plan.Mapping.Version = mapping.Version
			assert.Empty(t, adopt.Review(t.Context(), f.adopter, "mail", plan.Mapping), "so does a stored one")

			for _, a := range question.Answers {
				if _, err := f.prepare(t, answered(c.options, a)); err != nil && !slices.Contains(a.Flags, "VALUE") { // That is the user's to fill in.
					next, asked := errors.AsType[*adopt.FlagError](err)
					assert.True(t, asked && len(next.Answers) > 0, "%s is a dead end: %s", a.Flags, err)
				}
			}
		})
	}
}

func TestRowsThatTheApplicationPassedOverAreAskedAbout(t *testing.T) {
	setup(t).settle(t, []disagreement{{
		name: "a count that has no default and goes down", columns: `sent boolean NOT NULL, retry_count int NOT NULL, ` + made,
		rows:  `(1, false, 0, ` + lastWeek + `, (2, true, 3, ` + lastHour + `; (3, false, 3), (4, false, 3)`,
		about: `"retry_count"`, answer: "--attempts-left retry_count", runs: "3 4",
	}, {
		name: "the same, while no new row waits", columns: `sent boolean NOT NULL, retry_count int NOT NULL`,
		rows: `(1, true, 3), (2, true, 2), (3, false, 0)`, about: `"retry_count"`, answer: "--attempts-left retry_count",
	}, {
		name: "the same, where the newest row is spent", columns: `sent boolean NOT NULL, tries int`,
		rows: `(1, false, 5), (2, false, 0)`, about: `"tries"`, answer: "--attempts-left tries", runs: "1",
	}, {
		name: "the same, after a wrong answer", columns: `sent boolean NOT NULL, retry_count int NOT NULL, ` + made,
		rows:    `(1, false, 0, ` + lastWeek + `, (2, true, 2, ` + lastHour + `; (3, false, 2)`,
		options: adopt.Options{Columns: columns{adopt.Attempts: "retry_count"}},
		about:   `passed over for much later ones, such as id "1"`, answer: `"retry_count" > 0`, runs: "3",
	}, {
		name: "a count under a name of its own", columns: statuses + `, strikes int NOT NULL DEFAULT 0, ` + made,
		rows:  `(1, 'new', 4, ` + lastWeek + `, (2, 'done', 1, ` + lastHour + `; (3, 'new', 2), (4, 'new', 0)`,
		about: "passed over", answer: `"strikes" < 4`, runs: "3 4",
	}, {
		name: "a limit that is only in the code", columns: `sent_at timestamptz, attempts int DEFAULT 0`,
		rows: `(1, NULL, 5), (2, NULL, 4), (3, NULL, 0)`, about: `"attempts"`, answer: `"attempts" < 5`, runs: "2 3",
	}, {
		name: "a limit beside a failed status", columns: statuses + `, attempts int DEFAULT 0, max_attempts int DEFAULT 2`,
		rows: `(1, 'new', 2), (2, 'new', 1)`, about: `"attempts"`, answer: "--where", runs: "2",
	}, {
		name: "an error and no count", columns: `sent_at timestamptz, error text`,
		rows: `(1, NULL, 'refused'), (2, now(), NULL), (3, NULL, NULL)`, about: `"error"`, answer: "--where", runs: "3",
	}, {
		name: "a kind that nobody handles", columns: statuses + `, via text CHECK (via IN ('mail', 'fax')), ` + made,
		rows:  `(1, 'new', 'fax', ` + lastWeek + `, (2, 'done', 'mail', ` + lastHour + `; (3, 'new', 'mail')`,
		about: "passed over", answer: `"via" <> 'fax'`, runs: "3",
	}, {
		name: "nothing but their age", columns: statuses + `, ` + made,
		rows: `(1, 'new', ` + lastWeek + `, (2, 'done', ` + lastHour + `; (3)`, about: "passed over", answer: "created_at", runs: "3",
	}, {
		name: "old rows that should run", columns: statuses + `, ` + made,
		rows: `(1, 'new', ` + lastWeek + `, (2, 'done', ` + lastHour, about: "passed over", answer: "--accept old-rows", runs: "1",
	}, {
		name: "nothing but their ids", columns: statuses, rows: `(1, 'new'), (5000, 'done'), (5001, 'new')`,
		about: "passed over", answer: `"id"`, runs: "5001",
	}, {
		name: "a flag that no done row has", columns: statuses + `, frozen boolean NOT NULL`,
		rows: `(1, 'new', true), (2, 'done', false), (3, 'new', false)`, about: `"frozen"`, answer: `"frozen" IS NOT TRUE`, runs: "3",
	}, {
		name: "a flag that every done row has", columns: statuses + `, vetted boolean`,
		rows: `(1, 'new', NULL), (2, 'done', true), (3, 'new', true)`, about: `"vetted"`, answer: `--where "vetted" IS TRUE`, runs: "3",
	}, {
		name: "a limit and no failed status", columns: `done boolean, attempts int DEFAULT 0, max_attempts int`,
		rows:  `(1, false, 3, 3), (2, false, 2, 3), (3, false, 5, NULL), (4, false, 0, 0)`,
		about: `"attempts"`, answer: "--where", runs: "2 3 4",
	}, {
		name: "a time that every done row has", columns: statuses + `, vetted_at timestamptz`,
		rows: `(1, 'new', NULL), (2, 'done', now()), (3, 'new', now())`, about: `"vetted_at"`, answer: `"vetted_at" IS NOT NULL`, runs: "3",
	}, {
		name: "an expiry", columns: statuses + `, expires_at timestamptz`,
		rows: `(1, 'new', now() - interval '1 minute'), (2, 'new', NULL)`, about: `"expires_at"`, answer: "> now()", runs: "2",
	}, {
		name: "a start and no running status", columns: `finished_at timestamptz, started_at timestamptz`,
		rows: `(1, NULL, now()), (2, NULL, NULL), (3, now(), now())`, about: `"started_at" suggests`, answer: `"started_at" > `, runs: "2",
	}, {
		name: "a worker's name and no time", columns: `completed_at timestamptz, locked_by text`,
		rows: `(1, NULL, 'w1'), (2, NULL, NULL)`, about: `"locked_by"`, answer: "--where", runs: "2",
	}, {
		name: "a span that every done row has waited out", columns: `processed_at timestamptz, grace_days int, ` + made,
		rows:  `(1, now(), 5, ` + lastWeek + `, (2, NULL, 5, ` + lastHour + `, (3, NULL, 0, ` + lastHour,
		about: `"grace_days"`, answer: "1 day", runs: "3",
	}, {
		name: "a zone for each row", columns: statuses + `, publish_at timestamp, time_zone text`,
		rows: `(1, 'new', now() AT TIME ZONE 'UTC' - interval '1 hour', 'America/Los_Angeles'),
			(2, 'new', now() AT TIME ZONE 'UTC' + interval '1 hour', 'Asia/Tokyo')`,
		about: "a local time", answer: "--run-at none", runs: "2",
	}, {
		name: "a reply's code and no status", columns: `delivered_at timestamptz, status_code int`,
		rows: `(1, now(), 200), (2, NULL, 500)`, about: `"status_code"`, answer: "--status delivered_at", runs: "2",
	}, {
		name: "another worker's lock", columns: `done boolean, locked_at timestamptz`,
		rows: `(1, false, now()), (2, false, NULL)`, about: `"locked_at"`, answer: "--where", runs: "2",
	}})
}

func TestRowsThatPlainlyWaitAreAskedAbout(t *testing.T) {
	const retried = `status text DEFAULT 'PENDING' CHECK (status IN ('PENDING', 'SENT', 'FAILED', 'DEAD')), attempts int DEFAULT 0, ` +
		`max_attempts int DEFAULT 3, next_attempt_at timestamptz`
	const retriedRows = `(1, 'PENDING', 0, 3, NULL), (2, 'FAILED', 1, 3, now()), (3, 'FAILED', 2, 3, now() + '1 hour'), (4, 'DEAD', 3, 3, NULL)`
	codes := adopt.Options{Ready: []string{"1"}, Done: "2"}
	setup(t).settle(t, []disagreement{{
		name: "failed rows beside dead ones", columns: retried, rows: retriedRows, options: adopt.Options{Failed: "DEAD"},
		about: `"FAILED"`, answer: "--pending PENDING,FAILED", runs: "1 2",
	}, {
		name: "the same, with every other status given", columns: retried, rows: retriedRows,
		options: adopt.Options{Ready: []string{"PENDING"}, Done: "SENT", Failed: "DEAD"},
		about:   `"FAILED"`, answer: "--pending PENDING,FAILED", runs: "1 2",
	}, {
		name: "the only failed status has a next attempt", columns: statuses + `, retry_at timestamptz`,
		rows: `(1, 'new', NULL), (2, 'failed', now())`, about: `"retry_at"`, answer: "--pending new,failed --failed failed", runs: "1 2",
	}, {
		name: "a second word for failure, and no row to go by", columns: `status text CHECK (status IN ('PENDING', 'SENT', 'FAILED', 'DEAD'))`,
		options: adopt.Options{Ready: []string{"PENDING"}, Done: "SENT", Failed: "DEAD"}, about: `"FAILED"`, answer: "--pending PENDING,FAILED",
	}, {
		name:    "a failure that put its row off, until just now",
		columns: statuses + `, next_attempt_at timestamptz DEFAULT now(), updated_at timestamptz DEFAULT now()`,
		rows:    `(1, 'new'); (2, 'failed', now(), now() - interval '1 minute')`,
		about:   `"next_attempt_at"`, answer: "--pending new,failed", runs: "1 2",
	}, {
		name: "failed rows that are not tried again", columns: statuses + `, attempts int DEFAULT 0, max_attempts int DEFAULT 3`,
		rows: `(1, 'new', 0), (2, 'failed', 1)`, about: "attempts left", answer: "--accept failed", runs: "1",
	}, {
		name: "two statuses that wait", columns: `status text`, rows: `(1, 'NEW'), (2, 'READY'), (3, 'DONE')`,
		about: `"READY"`, answer: "--pending NEW,READY", runs: "1 2",
	}, {
		name: "the second of them, once the first is given", columns: `status text`, rows: `(1, 'NEW'), (2, 'READY'), (3, 'DONE')`,
		options: adopt.Options{Ready: []string{"READY"}, Done: "DONE"}, about: `"NEW"`, answer: "--pending READY,NEW", runs: "1 2",
	}, {
		name: "another spelling", columns: `status text DEFAULT 'pending'`, rows: `(1, 'pending'), (2, 'PENDING'), (3, 'done')`,
		about: `"PENDING"`, answer: "--pending", runs: "1 2",
	}, {
		name: "a word that says nothing", columns: `status text`, rows: `(1, 'pending'), (2, 'cleared'), (3, 'sent')`,
		about: `"cleared"`, answer: "--ready cleared --other pending", runs: "2",
	}, {
		name: "the default", columns: `status int DEFAULT 0`, rows: `(1)`, options: codes,
		about: "by default", answer: "--pending 1,0", runs: "1",
	}, {
		name: "a code in the index of waiting rows", columns: `status int`, more: `CREATE INDEX poll ON jobs (id) WHERE status IN (1, 5)`,
		rows: `(1, 1), (2, 5), (3, 7)`, options: codes, about: `index "poll"`, answer: "--pending 1,5", runs: "1 2",
	}, {
		name: "no status", columns: `status text`, rows: `(1, 'new'), (2, NULL), (3, 'done')`,
		about: "NULL", answer: "--null-is-ready", runs: "1 2",
	}})
}

func TestAMappingMustAgreeWithIndexesConstraintsAndEndings(t *testing.T) {
	setup(t).settle(t, []disagreement{{
		name: "an index with one more condition", columns: statuses + `, "Lane" text`,
		more: `CREATE INDEX poll ON jobs (id) WHERE status = 'new' AND "Lane" <> 'a AND (b'`,
		rows: `(1, 'new', 'a AND (b'), (2, 'new', 'c')`, about: `index "poll"`, answer: "--where", runs: "2",
	}, {
		name: "the same, before any row shows it", columns: `sent_at timestamptz, attempts int DEFAULT 0`,
		more: `CREATE INDEX poll ON jobs (id) WHERE sent_at IS NULL AND attempts < 5`, about: "attempts < 5", answer: "--accept poll",
	}, {
		name: "a condition on one of two statuses", columns: statuses + `, soft boolean`,
		more:    `CREATE INDEX poll ON jobs (id) WHERE status = 'new' OR status = 'failed' AND soft`,
		rows:    `(1, 'new', NULL), (2, 'failed', true), (3, 'failed', false)`,
		options: adopt.Options{Ready: []string{"new", "failed"}}, about: `index "poll"`, answer: "--where", runs: "1 2",
	}, {
		name: "an index that wants a run time", columns: statuses + `, run_at timestamptz`,
		more: `CREATE INDEX poll ON jobs (run_at) WHERE status = 'new' AND run_at IS NOT NULL`,
		rows: `(1, 'new', NULL), (2, 'new', now())`, about: `index "poll"`, answer: "--where", runs: "2",
	}, {
		name: "a CHECK by which a failure completes too", columns: statuses + `, completed_at timestamptz,
			CONSTRAINT ends CHECK ((completed_at IS NULL) = (status IN ('new', 'busy')))`,
		about: `"ends" would refuse a row that has failed`, answer: "--finished-at completed_at",
	}, {
		name:    "a CHECK that needs what only the handler knows",
		columns: statuses + `, url text, CONSTRAINT has_url CHECK (status <> 'done' OR url IS NOT NULL)`,
		about:   `"has_url" would refuse a row that is done`, answer: "--accept has_url",
	}, {
		name: "a time that done rows got", columns: statuses + `, wrapped timestamptz`,
		rows: `(1, 'new', NULL), (2, 'done', now())`, about: `"wrapped"`, answer: "--done-at wrapped", runs: "1",
	}, {
		name: "failures that ended as successes do", columns: `processed boolean, error text`,
		rows: `(1, false, NULL), (2, true, 'refused'), (3, true, NULL)`, about: `"error"`, answer: "--done true --failed true", runs: "1",
	}, {
		name: "a text that only failed rows have", columns: statuses + `, why varchar(64) NOT NULL`,
		rows: `(1, 'new', ''), (2, 'done', ''), (3, 'failed', 'refused')`, about: `"why"`, answer: "--error why", runs: "1",
	}, {
		name: "a scope that a claim would leave", columns: statuses + `, started_at timestamptz`, rows: `(1)`,
		options: adopt.Options{Where: "started_at IS NULL AND id > 0"}, about: "never be tried again", answer: "--started-at none", runs: "1",
	}, {
		name: "a flag that would overwrite an input", columns: statuses + `, topic text`, rows: `(1, 'new', 'mine')`,
		options: adopt.Options{Columns: columns{adopt.Error: "topic"}}, about: `overwrites "topic"`, answer: "--accept topic", runs: "1",
	}, {
		name: "an input beside the payload", columns: statuses + `, url text NOT NULL, payload jsonb`,
		rows: `(1, 'new', 'https://example.com', '{}')`, about: `"url"`, answer: "--payload none", runs: "1",
	}, {
		name: "a word that might have been a kind", columns: statuses + `, format text NOT NULL, params jsonb`,
		about: `"format"`, answer: "--payload none",
	}, {
		name: "what the job is for, beside the payload", columns: statuses + `, target_id uuid NOT NULL, payload jsonb`,
		about: `"target_id"`, answer: "--payload none",
	}, {
		name: "an input that only some rows bring", columns: statuses + `, cc text[], params jsonb`,
		rows: `(1, 'new', NULL), (2, 'new', '{ann}')`, about: `"cc"`, answer: "--payload none", runs: "1 2",
	}, {
		name: "a secret among the inputs", columns: statuses + `, content text, image_url text, "apiKey" text`,
		about: `"apiKey", which may be secret`, answer: "--payload content",
	}, {
		name: "a secret in a row that has no payload", columns: statuses + `, email text, password_hash text`,
		about: `"password_hash", which may be secret`, answer: "--payload email",
	}})
}

func TestWhatAgreesIsNotAskedAbout(t *testing.T) {
	f := setup(t)
	f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, `+statuses+`, urgent boolean, run_at timestamptz, `+made+`, address text,
			locked_at timestamptz, deleted_at timestamptz, finished_at timestamptz, CHECK ((finished_at IS NULL) = (status IN ('new', 'busy'))));
		CREATE INDEX ON jobs (run_at) WHERE status IN ('new', 'busy') AND locked_at IS NULL AND deleted_at IS NULL;
		CREATE INDEX ON jobs (id) WHERE status = 'failed';
		CREATE UNIQUE INDEX ON jobs (address) WHERE status = 'new' AND address IS NOT NULL;
		INSERT INTO jobs (id, status, urgent, finished_at) VALUES (1, 'done', true, now()), (2, 'done', false, now()), (3, 'new', true, NULL);
		INSERT INTO jobs (id, run_at, created_at) VALUES (4, now(), `+lastWeek+`;
		INSERT INTO jobs (id, address, created_at) VALUES (5, 'no claim can take this', `+lastWeek+`;
		ALTER TABLE jobs ADD CHECK (address LIKE '%@%') NOT VALID`)
	stored := f.plan(t, adopt.Options{})
	assert.Equal(t, new(3), stored.Due)

	f.Exec(t, `INSERT INTO app.jobs (id, created_at) VALUES (6, `+lastWeek)
	_, err := f.again(t, stored, adopt.Options{})
	assert.NoError(t, err, "a row that the queue already has is no longer the application's to pass over")
}

func TestTheHandlerSeesEveryInputWhereNoColumnIsPlainlyThePayload(t *testing.T) {
	f := setup(t)
	f.migrate(t)
	f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, `+statuses+`, content text NOT NULL, user_id int NOT NULL, image_url text);
		INSERT INTO jobs VALUES (1, 'new', 'hello', 7, 'a.png')`)
	earlier := f.plan(t, adopt.Options{Columns: columns{adopt.Payload: "content"}}).Mapping
	ran := f.work(t, f.plan(t, adopt.Options{}), func(c store.Claimed) store.Ending {
		assert.JSONEq(t, `{"id": 1, "status": "busy", "content": "hello", "user_id": 7, "image_url": "a.png"}`, string(c.Job.Payload))
		return store.Done
	})
	assert.Len(t, ran, 1)

	f.Exec(t, `ALTER TABLE app.jobs DROP image_url, ALTER user_id SET DEFAULT pg_backend_pid()`)
	assert.Equal(t, mapping.PayloadRow, f.plan(t, adopt.Options{}).Mapping.PayloadFormat, "what a default computes is an input too")

	f.adopted = adoptions{"mail": earlier}
	plan := f.plan(t, adopt.Options{})
	assert.Equal(t, "content", plan.Mapping.Payload, "a handler goes on getting what it was written for")
	assert.Contains(t, said(plan), `not "user_id"`)
}
