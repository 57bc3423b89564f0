package handlers

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/testenv/variants"
	"github.com/canaryq/canaryq/jobs"
)

func FuzzAReplyThatAsksForMoreIsNeverDone(f *testing.F) {
	variants.Add(f, "60", " 0.5 ", "1e300", "-1", "NaN", "Inf", "Later", "")
	f.Fuzz(func(t *testing.T, value string) {
		err := postponement(http.Header{snoozeHeader: {value}}, true)
		require.Error(t, err)
		if snooze, ok := errors.AsType[*jobs.SnoozeError](err); ok {
			require.True(t, snooze.For >= 0 && snooze.For <= rules.LongestDelay, snooze.For)
		}
		require.Error(t, postponement(http.Header{finishHeader: {value}}, true))
		require.NotErrorIs(t, postponement(http.Header{finishHeader: {value}}, false), jobctx.ErrLater, "no callback would ever come")
	})
}
