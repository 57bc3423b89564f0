package adopt_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

type shape struct {
	name, sql string
	options   adopt.Options
	want      string
	says      string
}

func (f *fixture) check(t *testing.T, shapes []shape) {
	for _, s := range shapes {
		t.Run(s.name, func(t *testing.T) {
			f.create(t, s.sql)
			plan := f.plan(t, s.options)
			assert.Equal(t, s.want, summary(plan))
			assert.Contains(t, said(plan), s.says)
		})
	}
}

func TestStatusesAreInferred(t *testing.T) {
	setup(t).check(t, []shape{{
		name: "enum in an empty table",
		sql: `CREATE TYPE step AS ENUM ('draft', 'waiting', 'encoding', 'encoded', 'cancelled');
			CREATE TABLE jobs (n bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, step step NOT NULL DEFAULT 'draft')`,
		options: adopt.Options{Done: "encoded"},
		want:    "id=n status=step ready=waiting running=encoding done=encoded other=draft|cancelled due=0",
		says:    "--failed sets one",
	}, {
		name:    "CHECK on a varchar",
		sql:     `CREATE TABLE jobs (id int PRIMARY KEY, state varchar(12) CHECK (state IN ('NEW', 'RETRY', 'IN PROGRESS', 'OK', 'ERROR', 'WON''T')))`,
		options: adopt.Options{Other: []string{"won't"}},
		want:    "id=id status=state ready=NEW|RETRY running=IN PROGRESS done=OK failed=ERROR other=WON'T due=0",
	}, {
		name: "CHECK with OR, on a domain",
		sql: `CREATE DOMAIN mood AS text DEFAULT 'uploaded' CHECK (VALUE = 'uploaded' OR VALUE = 'processing' OR VALUE = 'ready');
			CREATE TABLE jobs (id int PRIMARY KEY, status mood); INSERT INTO jobs VALUES (1, 'ready'), (2, 'uploaded')`,
		options: adopt.Options{Ready: []string{"uploaded"}, Done: "ready"},
		want:    "id=id status=status ready=uploaded running=processing done=ready due=1",
	}, {
		name: "CHECK with an array literal",
		sql:  `CREATE TABLE jobs (id int PRIMARY KEY, status text CHECK (status = ANY ('{queued,"in flight",done}')))`,
		want: "id=id status=status ready=queued running=in flight done=done due=0",
	}, {
		name: "lookup table",
		sql: `CREATE TABLE states (name text PRIMARY KEY); INSERT INTO states VALUES ('queued'), ('running'), ('done'), ('failed');
			CREATE TABLE jobs (id int PRIMARY KEY, state text REFERENCES states)`,
		want: "id=id status=state ready=queued running=running done=done failed=failed due=0",
	}, {
		name: "free text beside other states",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, state text, http_status int, progress int, status text);
			INSERT INTO jobs VALUES (1, 'OR', 200, 100, 'geocoded'), (2, 'WA', NULL, 0, 'todo'), (3, 'CA', NULL, 0, 'draft')`,
		options: adopt.Options{Done: "geocoded"},
		want:    "id=id status=status ready=todo done=geocoded other=draft due=1",
		says:    "--running sets one",
	}, {
		name: "status under an odd name",
		sql:  `CREATE TABLE jobs (id int PRIMARY KEY, who text, zustand text DEFAULT 'pending'); INSERT INTO jobs VALUES (1, 'a', 'pending'), (2, 'b', 'done')`,
		want: "id=id status=zustand ready=pending done=done due=1",
	}, {
		name: "nullable boolean",
		sql: `CREATE TABLE jobs (id serial PRIMARY KEY, urgent boolean, is_sent boolean, sent_at timestamptz);
			INSERT INTO jobs (is_sent) VALUES (NULL), (false), (true)`,
		want: "id=id status=is_sent done-at=sent_at ready=false null=ready done=true due=2",
	}, {
		name:    "boolean that says waiting",
		sql:     `CREATE TABLE jobs (id serial PRIMARY KEY, needs_sync boolean); INSERT INTO jobs (needs_sync) VALUES (NULL), (false), (true)`,
		options: adopt.Options{NullIsReady: new(false)},
		want:    "id=id status=needs_sync ready=true done=false due=1",
	}, {
		name:    "Y and N",
		sql:     `CREATE TABLE jobs (id int PRIMARY KEY, processed char(1) NOT NULL DEFAULT 'N'); INSERT INTO jobs VALUES (1)`,
		options: adopt.Options{Ready: []string{"N"}, Done: "Y"},
		want:    "id=id status=processed ready=N done=Y due=1",
	}, {
		name: "camel case that was never quoted",
		sql:  `CREATE TABLE jobs (id uuid PRIMARY KEY, eventType text, serialized_event text, occurredOnUtc timestamp, processedOnUtc timestamp)`,
		want: "id=id status=processedonutc payload=serialized_event kind=eventtype created-at=occurredonutc due=0",
	}, {
		name:    "outbox whose failed and deleted rows stay out",
		options: adopt.Options{Table: "events"},
		sql: `CREATE TABLE events (id text PRIMARY KEY, published_at timestamptz, failed_at timestamptz, deleted boolean);
			INSERT INTO events VALUES ('a', NULL, NULL, NULL), ('b', now(), NULL, false), ('c', NULL, now(), false), ('d', NULL, NULL, true)`,
		want: "id=id status=published_at failed-at=failed_at due=1",
		says: "--unless none",
	}})
}

func TestGivenStatusesAreHonoured(t *testing.T) {
	const text = `CREATE TABLE jobs (id serial PRIMARY KEY, status text);
		INSERT INTO jobs (status) VALUES ('pending'), ('PENDING'), ('queued'), ('paused'), ('done'), (NULL)`
	setup(t).check(t, []shape{{
		name:    "integers, among counters",
		sql:     `CREATE TABLE jobs (id int PRIMARY KEY, tries int, st smallint); INSERT INTO jobs VALUES (1, 0, 0), (2, 2, 2)`,
		options: adopt.Options{Ready: []string{"0"}, Running: "01", Done: " 2", Failed: "-1", Columns: columns{adopt.Status: "st"}},
		want:    "id=id status=st attempts=tries ready=0 running=1 done=2 failed=-1 due=1",
	}, {
		name: "values choose the column, in any case",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY,
			pay_status text CHECK (pay_status IN ('pending', 'paid')), mail_status text CHECK (mail_status IN ('Pending', 'Sent')))`,
		options: adopt.Options{Ready: []string{" pending "}, Done: "SENT"},
		want:    "id=id status=mail_status ready=Pending done=Sent due=0",
	}, {
		name:    "empty table of free text",
		sql:     `CREATE TABLE jobs (id int PRIMARY KEY, note text, status text)`,
		options: adopt.Options{Ready: []string{"a"}, Running: "b", Done: "c", Other: []string{"d"}},
		want:    "id=id status=status ready=a running=b done=c other=d due=0",
	}, {
		name: "NULL is ready when asked", sql: text,
		options: adopt.Options{Ready: []string{"pending", "PENDING", "NULL"}, Other: []string{"queued"}},
		want:    "id=id status=status ready=pending|PENDING null=ready done=done other=queued|paused due=3",
	}, {
		name:    "none unmaps",
		sql:     `CREATE TABLE jobs (id int PRIMARY KEY, attempts int, status text CHECK (status IN ('new', 'running', 'done')))`,
		options: adopt.Options{Running: "None", Columns: columns{adopt.Attempts: "none", adopt.Status: " STATUS "}},
		want:    "id=id status=status ready=new done=done other=running due=0",
	}, {
		name:    "watching needs only what waits",
		sql:     `CREATE TABLE jobs (id int, attempts int, run_at timestamptz, status text DEFAULT 'new'); INSERT INTO jobs VALUES (1)`,
		options: adopt.Options{Watch: true},
		want:    "id=id status=status run-at=run_at ready=new due=1",
	}})
}

func TestColumnsAreInferred(t *testing.T) {
	const (
		status = `status text NOT NULL CHECK (status IN ('new', 'done', 'failed'))`
		values = " ready=new done=done failed=failed due=0"
	)
	setup(t).check(t, []shape{{
		name: "every role, in camel case",
		sql: `CREATE TABLE "MailJob" ("id" text PRIMARY KEY, ` + status + `, "jobType" text, "inputData" jsonb, "resultData" jsonb,
			"runAfter" timestamp(3), "createdAt" timestamp, "priority" int, "attemptCount" int, "maxAttempts" int, "lastError" text,
			"startedAt" timestamp, "finishedAt" timestamp, "failedAt" timestamp, "updatedAt" timestamp NOT NULL, "lockedAt" timestamp, "lockedBy" text)`,
		options: adopt.Options{Table: "MailJob"},
		want: "id=id status=status payload=inputData kind=jobType run-at=runAfter created-at=createdAt priority=priority " +
			"max-attempts=maxAttempts attempts=attemptCount error=lastError locked-at=lockedAt locked-by=lockedBy started-at=startedAt " +
			"finished-at=finishedAt failed-at=failedAt updated-at=updatedAt" + values,
	}, {
		name: "lookalikes are left alone",
		sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + status + `, login_attempts int, payment_failed_at timestamptz,
			started_at timestamptz DEFAULT now(), delivered_at timestamptz, error_code text, report jsonb, expires_at timestamptz)`,
		want: "id=id status=status created-at=started_at" + values,
	}, {
		name: "an order's own dates are left alone",
		sql: `CREATE TABLE orders (id int PRIMARY KEY, sync_status text CHECK (sync_status IN ('pending', 'synced')),
			started_at timestamptz, completed_at timestamptz, synced_at timestamptz, sync_error text)`,
		options: adopt.Options{Table: "orders"},
		want:    "id=id status=sync_status error=sync_error done-at=synced_at ready=pending done=synced due=0",
	}, {
		name:    "so are they beside a boolean",
		sql:     `CREATE TABLE orders (id int PRIMARY KEY, exported boolean NOT NULL, completed_at timestamptz, export_started_at timestamptz)`,
		options: adopt.Options{Table: "orders"},
		want:    "id=id status=exported started-at=export_started_at ready=false done=true due=0",
	}, {
		name: "two payloads", sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + status + `, input jsonb, params jsonb)`,
		want: "id=id status=status" + values, says: `--payload could be any of "input", "params"`,
	}, {
		name: "a mail's body is not all of it",
		sql:  `CREATE TABLE jobs (id int PRIMARY KEY, ` + status + `, to_address text, subject text, body text)`,
		want: "id=id status=status" + values,
	}, {
		name: "a lock that cannot be cleared", sql: `CREATE TABLE jobs (id int PRIMARY KEY, ` + status + `, locked_by text NOT NULL DEFAULT '')`,
		want: "id=id status=status" + values, says: "NOT NULL",
	}, {
		name: "partitioned, so the id has no key of its own",
		sql: `CREATE TABLE jobs (job_id bigint, ` + status + `, created_at timestamptz, PRIMARY KEY (job_id, created_at)) PARTITION BY RANGE (created_at);
			CREATE TABLE rest PARTITION OF jobs DEFAULT`,
		want: "id=job_id status=status created-at=created_at" + values, says: `"job_id" has no unique key`,
	}, {
		name: "a view has its table's constraints",
		sql: `CREATE TABLE base (ref uuid PRIMARY KEY, ` + status + `, tries int);
			CREATE VIEW jobs AS SELECT ref, status, tries + 0 AS attempts FROM base`,
		want: "id=ref status=status" + values, says: `"attempts" is not mapped as --attempts: it cannot be updated`,
	}})
}

func TestTypesAreRecorded(t *testing.T) {
	f := setup(t)
	for column, format := range map[string]mapping.PayloadFormat{
		"args json": mapping.PayloadJSON, "raw_body text": mapping.PayloadText, "content bytea": mapping.PayloadBytes, "url text": mapping.PayloadRow,
	} {
		f.create(t, `CREATE TABLE jobs (id char(8) PRIMARY KEY, done boolean, error varchar(40), `+column+`)`)
		m := f.plan(t, adopt.Options{Zone: "asia/tokyo"}).Mapping
		assert.Equal(t, format, m.PayloadFormat)
		assert.Equal(t, "bpchar", m.IDType, "character would cut an id to one letter")
		assert.Equal(t, 40, m.ErrorLength)
		assert.Equal(t, "Asia/Tokyo", m.Zone)
	}
}

func TestAnIndexTellsWhichPriorityIsFirst(t *testing.T) {
	f := setup(t)
	f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, done boolean, priority int, run_at timestamptz)`)
	assert.False(t, f.plan(t, adopt.Options{}).Mapping.LowPriorityFirst)
	f.Exec(t, `CREATE INDEX ON app.jobs (priority, run_at)`)
	assert.True(t, f.plan(t, adopt.Options{}).Mapping.LowPriorityFirst)
	assert.False(t, f.plan(t, adopt.Options{LowPriorityFirst: new(false)}).Mapping.LowPriorityFirst)
}

func TestSuggestionsRunAndTheIndexIsNotSuggestedTwice(t *testing.T) {
	f := setup(t)
	for _, sql := range []string{
		`CREATE TABLE jobs (id int PRIMARY KEY, done boolean)`,
		`CREATE TABLE jobs (id int PRIMARY KEY, sent_at timestamptz, created_at timestamptz)`,
		`CREATE TABLE base (id int PRIMARY KEY, status varchar(9) CHECK (status IN ('new', 'done')), priority int, run_at timestamptz);
		 CREATE INDEX ON base (priority DESC, run_at) WHERE status = 'done'; CREATE VIEW jobs AS SELECT * FROM base`,
	} {
		f.create(t, sql)
		plan := f.plan(t, adopt.Options{})
		require.NotEmpty(t, plan.Index)
		f.Exec(t, plan.Index+plan.Trigger)
		assert.Empty(t, f.plan(t, adopt.Options{}).Index, sql)
	}
}
