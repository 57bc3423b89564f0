package adopt_test

import (
	"testing"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

func TestDoubtStops(t *testing.T) {
	f := setup(t)
	for _, c := range []struct{ name, columns, rows, want string }{
		{"two statuses", `id int PRIMARY KEY, pay_status text, mail_status text`, `(1, 'pending', 'sent')`, `"pay_status", "mail_status"; choose one with --status`},
		{"two outbox times", `id int PRIMARY KEY, sent_at timestamptz, delivered_at timestamptz`, `(1)`, `"sent_at", "delivered_at"; choose one with --status`},
		{"no status", `id int PRIMARY KEY, title text`, `(1, 'a')`, `--status`},
		{"integers", `id int PRIMARY KEY, status int DEFAULT 0`, `(1, 0), (2, 2)`, `(it has "0", "2"); give --ready and --done`},
		{"nothing finished yet", `id int PRIMARY KEY, status text`, `(1, 'pending')`, `give --done`},
		{"ready may mean finished", `id int PRIMARY KEY, status text DEFAULT 'pending'`, `(1, 'ready')`, `means finished (it has "pending", "ready")`},
		{"ready as the last stage", `id int PRIMARY KEY, status text CHECK (status IN ('new', 'busy', 'ready'))`, `(1)`, `give --done`},
		{"a key of two columns", `shop int, no int, done boolean, PRIMARY KEY (shop, no)`, `(1, 1)`, `--id`},
		{"ready after an unknown word", `id int PRIMARY KEY, status text`, `(1, 'ready'), (2, 'uploaded')`, `give --ready`},
		{"a deed that is not the job's", `id int PRIMARY KEY, status text`, `(1, 'pending'), (2, 'rejected')`, `give --done`},
		{"two ways to finish", `id int PRIMARY KEY, status text`, `(1, 'new'), (2, 'sent'), (3, 'delivered')`, `give --done`},
		{"two ways to fail", `id int PRIMARY KEY, status text`, `(1, 'new'), (2, 'done'), (3, 'failed'), (4, 'dead')`, `rows with "dead"`},
		{"two run times", `id int PRIMARY KEY, done boolean, run_at timestamptz, due_at timestamptz`, `(1)`, `"run_at" is a time`},
		{"an id that nothing keeps unique", `id int, done boolean`, `(1), (2)`, `confirm it with --id`},
		{"a flag in letters", `id int PRIMARY KEY, processed char(1) DEFAULT 'N'`, `(1)`, `(it has "N"); give --ready and --done`},
		{"a status under an odd name", `id int PRIMARY KEY, zustand text`, `(1, 'pending'), (2, 'done')`, `--status`},
		{"repeated ids", `id serial, done boolean`, `(1), (1)`, `repeated or NULL`},
		{"no id", `title text, done boolean`, `('a')`, `--id`},
		{"an outbox that carries an order's status", `id int PRIMARY KEY, order_status text, published_at timestamptz`,
			`(1, 'pending', now()), (2, 'completed', NULL)`, `differ in "published_at"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			f.create(t, `CREATE TABLE jobs (`+c.columns+`); INSERT INTO jobs VALUES `+c.rows)
			_, err := f.prepare(t, adopt.Options{})
			requireStop(t, err, c.want)
		})
	}
}

func TestBadFlagsStop(t *testing.T) {
	f := setup(t)
	f.create(t, `CREATE TABLE empty (); CREATE TABLE jobs (
		id int PRIMARY KEY, status varchar(7) DEFAULT 'new' CHECK (status = lower(status)), phase text CHECK (phase IN ('a', 'b')),
		seen timestamptz NOT NULL DEFAULT now(), n int, twice int GENERATED ALWAYS AS (n * 2) STORED);
		INSERT INTO jobs (id, status) VALUES (1, 'done')`)
	for want, o := range map[string]adopt.Options{
		`too long for character varying(7)`:       {Running: "processing"},
		`a CHECK constraint forbids it`:           {Failed: "DEAD"},
		`which allows "a", "b"`:                   {Columns: columns{adopt.Status: "phase"}, Ready: []string{"c"}},
		`invalid input syntax for type integer`:   {Columns: columns{adopt.Status: "n"}, Ready: []string{"1"}, Done: "two"},
		`--ready and --done are both "1"`:         {Columns: columns{adopt.Status: "n"}, Ready: []string{"1"}, Done: "01"},
		`--running and --done are both "done"`:    {Running: "done", Done: "Done"},
		`has no column "tries"; it has "id"`:      {Columns: columns{adopt.Attempts: "tries"}},
		`"twice": it cannot be updated`:           {Columns: columns{adopt.Attempts: "twice"}},
		`"seen": it is NOT NULL`:                  {Columns: columns{adopt.LockedAt: "seen"}},
		`"n": it is of type integer`:              {Columns: columns{adopt.LockedBy: "n"}},
		`--id and --attempts are both "id"`:       {Columns: columns{adopt.ID: "id", adopt.Attempts: "id"}},
		`--zone "+02": there is no such zone`:     {Zone: "+02"},
		`no row has id "9"`:                       {CanaryID: "9"},
		`--wait-for cannot be "phase"`:            {WaitFor: []string{"phase"}},
		`--attempts and --wait-for are both "n"`:  {Columns: columns{adopt.Attempts: "n"}, WaitFor: []string{"n:s"}},
		`the unit of "n" cannot be "h"`:           {WaitFor: []string{"n", "n:h"}},
		`--unless: app.jobs has no column "gone"`: {Unless: []string{"gone"}},
		`--canary-id "x" does not fit`:            {CanaryID: "x", CanaryTable: "missing"},
		`app.empty is empty`:                      {CanaryTable: "empty"},
		`needs a status that means running`:       {RequeueRunning: true},
		`leave out --requeue-running`:             {Watch: true, RequeueRunning: true},
		`give only one of them`:                   {Due: "true", Ready: []string{"new"}},
		`there is no preset "que"`:                {Preset: "que"},
		`lacks the columns of a river table`:      {Table: "jobs", Preset: "River"},
	} {
		_, err := f.prepare(t, o)
		requireStop(t, err, want)
	}
}

func TestQueuesDoNotShareRowsOrChangeTables(t *testing.T) {
	f := setup(t)
	f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, done boolean, tenant text); CREATE TABLE more (LIKE jobs);
		INSERT INTO jobs VALUES (1, false, 'a'), (2, false, 'b')`)
	whole, tenantA := f.plan(t, adopt.Options{}).Mapping, f.plan(t, adopt.Options{Where: "tenant = 'a'"}).Mapping

	f.adopted = map[string]mapping.Mapping{"mail": whole}
	f.plan(t, adopt.Options{})
	_, err := f.prepare(t, adopt.Options{Table: "more"})
	requireStop(t, err, "canaryq mappings remove mail")

	f.adopted = map[string]mapping.Mapping{"first": whole}
	f.plan(t, adopt.Options{Watch: true})
	_, err = f.prepare(t, adopt.Options{})
	requireStop(t, err, `queue "first" already works these rows`)

	f.adopted = map[string]mapping.Mapping{"first": tenantA}
	f.plan(t, adopt.Options{Where: "tenant = 'b'"})
	_, err = f.prepare(t, adopt.Options{Where: "id < 5"})
	requireStop(t, err, `queue "first" already works these rows`)
}
