package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/queue"
)

// A recorded incident is one that has ended, as PostgreSQL has it.
type recorded struct {
	Queue, Key    string
	Unattended    bool
	Opened, Ended time.Time
	Resolution    string
	Causes        []queue.Cause
	Sent          []string // The status of each message to the webhook.
}

const recordedSQL = `
	SELECT queue, key, unattended, opened_at, ended_at,
		max(event ->> 'resolution'),
		array_remove(array_agg(event #>> '{verdict,cause}'), NULL),
		array_agg(CASE event #>> '{recipient,reason}' WHEN 'resolution' THEN 'resolved' ELSE 'firing' END)
			FILTER (WHERE event #>> '{recipient,channel}' = 'webhook')
	FROM canaryq.incidents JOIN canaryq.incident_events USING (queue, key)
	GROUP BY queue, key
	ORDER BY opened_at`

// checkIncidents holds that no incident had two keys or ended while its fault lasted, and that the record is whole.
func (c *chaos) checkIncidents() {
	c.awaitNothingToSend()
	alerts := c.received()
	rows, _ := c.Admin.Query(c.t.Context(), recordedSQL)
	record, err := pgx.CollectRows(rows, pgx.RowToStructByPos[recorded])
	require.NoError(c.t, err)
	assert.Empty(c.t, secondKeys(alerts), "the webhook had two incidents of one queue open")
	assert.Empty(c.t, overlaps(record), "the record had two incidents of one queue open")
	assert.Empty(c.t, unrecorded(alerts, record), "the record lacks what the webhook was told")
	assert.NotEmpty(c.t, c.faultSeen)
	assert.Empty(c.t, earlyEnds(alerts, record, c.faultSeen), "an incident ended while its fault lasted")
	c.t.Logf("%d incidents on record, %d of them of outages", len(record), len(c.faultSeen))
}

func (a alert) String() string {
	return fmt.Sprintf("%s   %s %s %s %s %.10s", stamp(a.At), a.Status, a.Queue, a.Incident, a.Cause, a.ID)
}

// unattended marks the warning that other queues' workers give, which may be open beside the queue's own incident.
func (a alert) unattended() bool { return a.Cause == queue.Unserved || a.Cause == queue.LongPause }

// secondKeys returns the alerts that arrived while another incident of their subject was open.
func secondKeys(alerts []alert) (second []alert) {
	for _, a := range alerts {
		rival := func(open alert) bool {
			return open.Queue == a.Queue && open.unattended() == a.unattended() && open.Incident != a.Incident
		}
		if a.Status == "firing" && slices.ContainsFunc(openAt(alerts, a.At), rival) {
			second = append(second, a)
		}
	}
	return second
}

// overlaps returns the keys of the incidents that opened before an earlier one of their subject had ended, or gave way to another.
func overlaps(record []recorded) (keys []string) {
	for i, r := range record {
		stillOpen := func(earlier recorded) bool {
			return earlier.Queue == r.Queue && earlier.Unattended == r.Unattended && earlier.Ended.After(r.Opened)
		}
		if slices.ContainsFunc(record[:i], stillOpen) || strings.Contains(r.Resolution, "has taken its place") {
			keys = append(keys, r.Key)
		}
	}
	return keys
}

// unrecorded returns the alerts whose key, cause or message is not in the record.
func unrecorded(alerts []alert, record []recorded) []alert {
	return slices.DeleteFunc(slices.Clone(alerts), func(a alert) bool {
		return slices.ContainsFunc(record, func(r recorded) bool {
			return r.Queue == a.Queue && r.Key == a.Incident && slices.Contains(r.Causes, a.Cause) && slices.Contains(r.Sent, a.Status)
		})
	})
}

// earlyEnds returns the keys that the webhook or the record has as resolved before their fault was last seen.
func earlyEnds(alerts []alert, record []recorded, faultSeen map[string]time.Time) (keys []string) {
	for key, seen := range faultSeen {
		told := slices.ContainsFunc(alerts, func(a alert) bool { return a.Incident == key && a.Status == "resolved" && a.At.Before(seen) })
		if told || slices.ContainsFunc(record, func(r recorded) bool { return r.Key == key && r.Ended.Before(seen) }) {
			keys = append(keys, key)
		}
	}
	return keys
}

func TestTheHarnessTellsSecondKeysAndEarlyEnds(t *testing.T) {
	t.Parallel()
	at := func(seconds int64) time.Time { return time.Unix(seconds, 0) }
	sent := func(status, key string, arrived int64) alert {
		return alert{Status: status, Queue: "q", Incident: key, Cause: queue.NoTemporal, At: at(arrived)}
	}
	kept := func(key string, opened, ended int64) recorded {
		return recorded{
			Queue: "q", Key: key, Opened: at(opened), Ended: at(ended),
			Causes: []queue.Cause{queue.NoTemporal}, Sent: []string{"firing", "resolved"},
		}
	}
	first := sent("firing", "a", 100)
	alerts := []alert{first, sent("firing", "a", 105), sent("resolved", "a", 130), sent("firing", "b", 131)}
	record := []recorded{kept("a", 100, 129), kept("b", 131, 150)}

	assert.Empty(t, secondKeys(alerts))
	second := sent("firing", "b", 110)
	assert.Equal(t, []alert{second}, secondKeys([]alert{first, second}))
	second.Cause = queue.Unserved
	assert.Empty(t, secondKeys([]alert{first, second}), "another subject")

	assert.Empty(t, overlaps(record))
	assert.Equal(t, []string{"b"}, overlaps([]recorded{kept("a", 100, 129), kept("b", 110, 150)}))
	assert.Equal(t, []string{"b"}, overlaps([]recorded{{Key: "b", Resolution: "Incident a of this queue has taken its place."}}))

	assert.Empty(t, unrecorded(alerts, record))
	assert.Equal(t, alerts[3:], unrecorded(alerts, record[:1]), "a key")
	lacking := slices.Clone(record)
	lacking[0].Sent = []string{"firing"}
	lacking[1].Causes = nil
	assert.Equal(t, alerts[2:], unrecorded(alerts, lacking), "a message and a cause")

	assert.Empty(t, earlyEnds(alerts, record, map[string]time.Time{"a": at(119)}))
	assert.Equal(t, []string{"a"}, earlyEnds(alerts, nil, map[string]time.Time{"a": at(135)}), "at the webhook")
	assert.Equal(t, []string{"a"}, earlyEnds(nil, record, map[string]time.Time{"a": at(135)}), "in the record")
}
