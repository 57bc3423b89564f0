package jobs_test

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
	"github.com/canaryq/canaryq/jobs"
)

func FuzzARateMeansTheSameWhenWritten(f *testing.F) {
	variants.Add(f, "10/s", " 60 / Min ", "1000/h", "5/10s", "3/1h30m", "0/s", "1/500ms")
	f.Fuzz(func(t *testing.T, typed string) {
		rate, err := jobs.ParseRate(typed)
		if err != nil {
			require.Zero(t, rate)
			return
		}
		require.True(t, rate.Jobs >= 1 && rate.Jobs <= jobs.MaxLimit && rate.Per >= time.Second, rate)
		for _, spelling := range []string{rate.String(), " " + strings.ToUpper(rate.String()) + "\r\n"} {
			again, err := jobs.ParseRate(spelling)
			require.NoError(t, err)
			require.Equal(t, rate, again)
		}
	})
}

func FuzzATimeNeedsAZoneAndAgreesWithRFC3339(f *testing.F) {
	variants.Add(f, "2030-01-31T09:00:00Z", "2030-01-31 09:00:00.25+02", "2030-01-31t09:00:00-0530", "2030-01-31T09:00:00+01:00",
		"2030-01-31T09:00:00")
	f.Fuzz(func(t *testing.T, typed string) {
		at, err := jobs.ParseTime(typed)
		if standard, isStandard := time.Parse(time.RFC3339, typed); isStandard == nil {
			require.NoError(t, err)
			require.True(t, standard.Equal(at))
		}
		if err == nil {
			require.Regexp(t, `(?i)(z|[+-][\d:]+)$`, strings.TrimSpace(typed))
		}
	})
}

// What is read from a file or the API is written again for PostgreSQL.
func FuzzARequestMeansTheSameWhenWritten(f *testing.F) {
	variants.Add(f, `{"kind": "mail", "payload": {"to": [1, 2.5]}, "queue": "q"}`,
		`{"Kind": "k", "priority": -3.0, "max_attempts": "2", "timeout": "90s"}`,
		`{"run_at": "2030-01-31 09:00:00+02", "expires_at": null, "after": [41, "42"]}`,
		`{"unique_key": "u", "debounce_key": " ", "group_key": "é"}`, `[]`,
		`{"timeout": "7ns"}`, `{"after": [], "payload": null}`)
	f.Fuzz(func(t *testing.T, typed string) {
		var request, again jobs.Request
		if request.UnmarshalJSON([]byte(typed)) != nil || request.Timeout != 0 && request.Timeout.Abs() < time.Millisecond {
			// PostgreSQL refuses so short a timeout.
			return
		}
		require.True(t, json.Valid([]byte(typed)))
		written, err := request.MarshalJSON()
		if err != nil {
			require.Regexp(t, `^(after: |(run_at|expires_at) is in the year)`, err.Error())
			return
		}
		require.NoError(t, again.UnmarshalJSON(written), string(written))
		rewritten, err := again.MarshalJSON()
		require.NoError(t, err)
		require.Equal(t, string(written), string(rewritten))
	})
}
