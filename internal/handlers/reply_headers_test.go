package handlers

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

func TestReplyHeadersPostponeAJobAndNeverFinishItByMistake(t *testing.T) {
	assert.NoError(t, postponement(http.Header{}, true))
	assert.Equal(t, jobs.Snooze(1500*time.Millisecond), postponement(http.Header{snoozeHeader: {" 1.5 "}}, false))
	assert.ErrorIs(t, postponement(http.Header{finishHeader: {"Later "}}, true), jobctx.ErrLater)
	assert.ErrorContains(t, postponement(http.Header{finishHeader: {"later"}}, false), "CANARYQ_API_URL")
	assert.ErrorContains(t, postponement(http.Header{finishHeader: {"soon"}}, true), "its one value is later")
	assert.ErrorContains(t, postponement(http.Header{finishHeader: {"later"}, snoozeHeader: {"1"}}, true), "send one")
	for _, bad := range []string{"", "-1", "NaN", "soon"} {
		assert.ErrorContains(t, postponement(http.Header{snoozeHeader: {bad}}, true), "send a number of seconds", bad)
	}
}
