package adopt_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

func TestEveryAnswerSettlesItsQuestion(t *testing.T) {
	f := setup(t)
	for _, c := range []struct{ name, columns, rows, about string }{
		{"an expiry that nothing refutes", statuses + `, expires_at timestamptz`, `(1, 'new', now() + '1 day')`, `"expires_at"`},
		{"a time that no row explains", statuses + `, visit timestamptz`, ``, `"visit"`},
		{"a time that a finished row has not reached", statuses + `, z timestamptz`,
			`(1, 'new', now() + '1 day'), (2, 'new', now()), (3, 'done', now() + '1 day')`, `"z"`},
		{"a future time beside a run time", statuses + `, run_at timestamptz, visit timestamptz`, `(1, 'new', now(), now() + '1 day')`, `"visit"`},
		{"a run time that finished rows have not reached", statuses + `, due_at timestamptz`, `(1, 'new', now()), (2, 'done', now() + '1 day')`, `"due_at"`},
		{"a unit that no row shows", statuses + `, available_at bigint`, ``, `"available_at"`},
		{"a unit that only a default hints at", statuses + `, run_at bigint DEFAULT extract(epoch FROM now())`, ``, `"run_at"`},
		{"a time in text", statuses + `, z text`, `(1, 'new', '2999-01-01T00:00:00Z')`, `"z"`},
		{"a delay", statuses + `, delay_seconds int, created_at timestamptz`, `(1, 'new', 60, now())`, `"delay_seconds"`},
		{"a number that failed rows have spent", statuses + `, fuel int`, `(1, 'new', 2), (2, 'failed', 0)`, `"fuel"`},
		{"an allowance or a countdown", statuses + `, retries int DEFAULT 3`, `(1)`, `"retries"`},
		{"a step or an ending", `status text CHECK (status IN ('new', 'busy', 'escalated', 'done', 'failed'))`, ``, `"escalated"`},
		{"a failure or not", `status text CHECK (status IN ('new', 'busy', 'done', 'reversed'))`, ``, `"reversed"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			sql := `CREATE TABLE jobs (id int PRIMARY KEY, ` + c.columns + `)`
			if c.rows != "" {
				sql += `; INSERT INTO jobs VALUES ` + c.rows
			}
			f.create(t, sql)
			_, err := f.prepare(t, adopt.Options{})
			requireStop(t, err, c.about)
			question, _ := errors.AsType[*adopt.FlagError](err)
			require.Greater(t, len(question.Answers), 1)
			var outcomes []mapping.Mapping
			for _, a := range question.Answers {
				m := f.plan(t, answered(adopt.Options{}, a)).Mapping
				assert.NotContains(t, outcomes, m, a.Flags)
				outcomes = append(outcomes, m)
			}
		})
	}
}

func TestTheConditionThatAnAnswerOffersHoldsBackJustTheEarlyRows(t *testing.T) {
	f := setup(t)
	// The zone is one in which it is about noon, so that an hour either way is the same day.
	f.Exec(t, fmt.Sprintf(`ALTER DATABASE %s SET timezone = 'Etc/GMT%+d'`, f.Name, time.Now().UTC().Hour()-12))
	noon := fmt.Sprintf(`(now() AT TIME ZONE 'Etc/GMT%+d')::date`, time.Now().UTC().Hour()-12)
	for name, c := range map[string]struct{ columns, rows string }{
		"a date and a time of day": {`publish_date date, z time`,
			`(1, 'new', ` + noon + `, '09:00'), (2, 'new', ` + noon + `, NULL), (3, 'new', ` + noon + `, '16:00')`},
		"a date and a time in text": {`publish_date date, z varchar(5)`,
			`(1, 'new', ` + noon + `, '9:00'), (2, 'new', ` + noon + `, ''), (3, 'new', ` + noon + `, '16:00')`},
		"an epoch in text": {`z text`, `(1, 'new', extract(epoch FROM now() - interval '1 hour')::bigint), (2, 'new', NULL),
			(3, 'new', extract(epoch FROM now() + interval '1 hour')::bigint * 1000)`},
		"a range":                     {`z tstzrange`, `(1, 'new', tstzrange(now(), NULL)), (2, 'new', '(,)'), (3, 'new', tstzrange(now() + '1 hour', NULL))`},
		"a date as a number":          {`z int`, `(1, 'new', 20200131), (2, 'new', NULL), (3, 'new', 20990131)`},
		"an interval":                 {`z interval, created_at timestamptz DEFAULT now()`, `(1, 'new', '0'), (2, 'new', NULL), (3, 'new', '1 hour')`},
		"minutes":                     {`wait_minutes int, created_at timestamptz DEFAULT now() - interval '10 minutes'`, `(1, 'new', 5), (2, 'new', 0), (3, 'new', 60)`},
		"milliseconds":                {`delay_ms int, created_at timestamptz DEFAULT now() - interval '1 minute'`, `(1, 'new', 5000), (2, 'new', 0), (3, 'new', 3600000)`},
		"a text named as a run time":  {`run_at text`, `(1, 'new', '2001-01-01 00:00:00'), (2, 'new', NULL)`},
		"a time in text that is none": {`z text`, `(1, 'new', '2001-02-30 10:00'), (2, 'new', 'soon'), (3, 'new', '2999-01-01 10:00:00.5+02')`},
		"a time in text, or a blank":  {`z text`, `(1, 'new', '2001-01-01T00:00:00Z'), (2, 'new', ''), (3, 'new', '2999-01-01T00:00:00Z')`},
	} {
		t.Run(name, func(t *testing.T) {
			f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, `+statuses+`, `+c.columns+`); INSERT INTO jobs VALUES `+c.rows)
			_, err := f.prepare(t, adopt.Options{})
			question, asked := errors.AsType[*adopt.FlagError](err)
			require.True(t, asked, err)
			i := slices.IndexFunc(question.Answers, func(a adopt.Answer) bool { return strings.Contains(a.Flags[1], "'1 "+strings.TrimSuffix(name, "s")) })
			assert.ElementsMatch(t, []string{"1", "2"}, f.plan(t, answered(adopt.Options{}, question.Answers[max(i, 0)])).Next)
		})
	}
}

func TestRowsOutsideTheScopeShowThatANumberIsATime(t *testing.T) {
	f := setup(t)
	f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, `+statuses+`, z bigint);
		INSERT INTO jobs SELECT n, 'new', extract(epoch FROM now()) + 900 FROM generate_series(1, 2) n`)
	_, err := f.prepare(t, adopt.Options{Where: "id > 2"})
	requireStop(t, err, `"z" is a time`)
}

func TestWhatTheRowsRefuteHoldsNothingBack(t *testing.T) {
	f := setup(t)
	f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, `+statuses+`, visit timestamptz, expires_at timestamptz, phone bigint, bytes bigint, stock int DEFAULT 1,
			mobile text DEFAULT '4155550100', opens time DEFAULT '23:59', duration interval DEFAULT '1 hour');
		INSERT INTO jobs VALUES (1, 'new', now() + '1 day', now() + '1 day', 4155550100, 1500000000, 7), (2, 'done', now() + '1 day', now() + '1 hour', 2125550100, 90, 0)`)
	m := f.plan(t, adopt.Options{}).Mapping
	assert.Equal(t, []string{"id", "status"}, m.Columns())
}

func TestTheZoneIsShownOrAsked(t *testing.T) {
	f := setup(t)
	for _, c := range []struct{ name, home, columns, rows, want string }{
		{"the run time's default", "Asia/Tokyo", `run_at timestamp DEFAULT now()`, ``, "Asia/Tokyo"},
		{"a default that names its zone", "Asia/Tokyo", `run_at timestamp DEFAULT (now() AT TIME ZONE 'utc')`, ``, "UTC"},
		{"a row just written in UTC", "Asia/Tokyo", `run_at timestamp DEFAULT now(), created_at timestamp`, `NULL, now() AT TIME ZONE 'UTC'`, "?"},
		{"a row just written at home", "America/Denver", `run_at timestamp DEFAULT now(), created_at timestamp`, `NULL, now() AT TIME ZONE 'America/Denver'`, "America/Denver"},
		{"rows that rule the default out", "America/Denver", `run_at timestamp DEFAULT now(), created_at timestamp`,
			`NULL, now() AT TIME ZONE 'UTC' - interval '1 hour'`, "?"},
		{"nothing to go by", "Asia/Tokyo", `run_at timestamp`, ``, "?"},
		{"a default that Prisma overrides", "Asia/Tokyo", `run_at timestamp(3) DEFAULT CURRENT_TIMESTAMP`, ``, "?"},
		{"only another column's default", "Asia/Tokyo", `run_at timestamp, created_at timestamp DEFAULT now()`, ``, "?"},
		{"rows made in the future", "UTC", `run_at timestamp, created_at timestamp`, `NULL, now() AT TIME ZONE 'Asia/Tokyo'`, "?"},
		{"UTC by another name", "Etc/GMT", `run_at timestamp`, ``, "UTC"},
	} {
		t.Run(c.name, func(t *testing.T) {
			f.Exec(t, `ALTER DATABASE `+f.Name+` SET timezone = '`+c.home+`'`)
			sql := `CREATE TABLE jobs (id int PRIMARY KEY, done boolean, ` + c.columns + `)`
			if c.rows != "" {
				sql += `; INSERT INTO jobs VALUES (1, true, ` + c.rows + `)`
			}
			f.create(t, sql)
			plan, err := f.prepare(t, adopt.Options{})
			if c.want == "?" {
				requireStop(t, err, `"run_at" carry no zone`)
				return
			}
			require.NoError(t, err)
			assert.Equal(t, c.want, plan.Mapping.TimeZone())

			f.Exec(t, `INSERT INTO app.jobs (id, done, run_at) SELECT n, false, (now() + n * interval '1 hour') AT TIME ZONE '`+c.want+`'
				FROM unnest(ARRAY[-1, 2]) n`)
			assert.Equal(t, []string{"-1"}, f.plan(t, adopt.Options{}).Next)
		})
	}
}

func TestAMappingOfTheFirstFormatIsReviewed(t *testing.T) {
	f := setup(t)
	f.create(t, `CREATE TABLE jobs (id int PRIMARY KEY, status text CHECK (status IN ('new', 'busy', 'resizing', 'done', 'unsuccessful')),
			problem text, z timestamptz, tries_left int DEFAULT 3);
		INSERT INTO jobs VALUES (1, 'new', 'mine', now() + '1 hour'), (2, 'done', 'mine', now())`)
	review := func(m mapping.Mapping) (all string) {
		for _, finding := range adopt.Review(t.Context(), f.adopter, "mail", m) {
			all += finding.Message + "\n"
		}
		return all
	}
	first := mapping.Mapping{
		Version: 1, Table: mapping.Relation{Schema: "app", Name: "jobs"}, ID: "id", IDType: "integer", Error: "problem", PayloadFormat: mapping.PayloadRow,
		Status: mapping.Status{Column: "status", Ready: []string{"new"}, Running: "busy", Done: "done", Other: []string{"resizing", "unsuccessful"}},
	}
	assert.Contains(t, review(first), `overwrites "problem"`)
	first.Error = ""
	assert.Contains(t, review(first), `"z" is a time`)
	first.RunAt = "z"
	for _, want := range []string{`down in "tries_left"`, `steps ["resizing"]`, `failed status "unsuccessful"`} {
		assert.Contains(t, review(first), want)
	}

	current := f.plan(t, adopt.Options{Columns: columns{adopt.RunAt: "z"}}).Mapping
	current.Version = mapping.Version
	assert.Empty(t, review(current))
	f.Exec(t, `ALTER TABLE app.jobs ADD next_retry_at timestamptz`)
	assert.Equal(t, 1, strings.Count(review(current), `"next_retry_at"`))
	f.Exec(t, `ALTER TABLE app.jobs RENAME z TO y`)
	assert.Contains(t, review(current), `"z" has been renamed to "y"`)
}
