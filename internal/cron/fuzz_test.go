package cron

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzAScheduleMovesForwardAndMeansTheSameWhenStored(f *testing.F) {
	for i, seed := range variants.Of("0 6 3 * 2", "*/7 1-5,22 * jan-mar sun", "30 2 * * *", "0 0 29 2 *", "@every 90s", "@Daily",
		"0 15 10 * * *", "-1 */0 32 * ,") {
		f.Add(seed, uint32(1_800_000_000+i*86_399))
	}
	f.Fuzz(func(t *testing.T, expression string, seconds uint32) {
		schedule, err := Parse(expression, "Europe/Berlin")
		if err != nil {
			require.NotEmpty(t, err.Error())
			return
		}
		stored, err := Parse(schedule.String(), schedule.Zone().String())
		require.NoError(t, err)
		from := time.Unix(int64(seconds), 0)
		next := schedule.Next(from)
		require.True(t, next.After(from), "%s follows %s", next, from)
		require.True(t, next.Equal(stored.Next(from)))
		require.True(t, next.Equal(schedule.Next(next.Add(-time.Nanosecond))), "the tick depends on when it is asked for")
	})
}
