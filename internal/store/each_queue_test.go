package store_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/health/explain"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/queue"
)

func TestQueuesThatAreReadTogetherKeepTheirOwnFacts(t *testing.T) {
	t.Parallel()
	const many = 60
	database := testenv.NewMigrated(t)
	database.Exec(t, fmt.Sprintf(`
		INSERT INTO canaryq.jobs (queue, kind, state, run_at)
		SELECT 'q' || 100 + q, 'k', state, now() + CASE state WHEN 'scheduled' THEN interval '1 day' ELSE -q * interval '1 hour' END
		FROM generate_series(0, %d - 1) q, LATERAL (VALUES ('ready', q), ('running', q %% 2), ('scheduled', q %% 3), ('dead', q %% 5), ('done', 1 + q %% 7)) s (state, n),
			generate_series(1, n);
		INSERT INTO canaryq.pauses (queue) VALUES ('q130');
		INSERT INTO canaryq.workers (queue, name, seen_at, verdict)
		VALUES ('q130', 'w', now() + interval '1 hour', '{"state": "idle"}'), ('q131', 'w', now() + interval '1 hour', '{"state": "blind"}')`, many))
	overviews, err := explain.Queues(t.Context(), testenv.Open(t, database.AdminURL))
	require.NoError(t, err)
	require.Len(t, overviews, many)
	for q, o := range overviews {
		assert.Equal(t, fmt.Sprint("q", 100+q), o.Queue)
		assert.Equal(t, []int{q, q % 2, q % 3, q % 5, 1 + q%7}, []int{o.Due, o.Running, *o.Scheduled, *o.Dead, *o.Done}, o.Queue)
		state, served := map[int]queue.State{30: queue.Paused, 31: queue.Blind}[q]
		if !served {
			state = queue.NoWorker
		}
		assert.Equal(t, state, o.State, o.Queue)
		if q > 1 {
			assert.True(t, o.OldestDue.Before(overviews[q-1].OldestDue), o.Queue)
		}
	}
}
