package health

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/queue"
)

const grace = 3 * time.Second

func second(n int) time.Time { return now.Add(time.Duration(n) * time.Second) }

// watch makes a snapshot each second. A head lists its jobs' ids, one letter each.
func watch(heads ...string) Evidence {
	e := provenIdle()
	e.StallAfter = grace
	for i, head := range heads {
		var jobs []Waiting
		for _, id := range strings.Split(head, "") {
			jobs = append(jobs, Waiting{ID: id, Kind: "kind " + id})
		}
		e.Waits = e.Waits.Next(jobs, second(i))
	}
	return e
}

func leftAfter(e Evidence, shortClaim time.Time) []any {
	e.Work.ShortClaim = shortClaim
	ids, since, overdue := e.Leftovers()
	return []any{strings.Join(ids, ""), since, overdue}
}

func TestAJobIsLeftOverOnlyIfClaimsHadRoomForIt(t *testing.T) {
	t.Parallel()
	e := watch("a", "a", "a", "ab", "ab")
	assert.Equal(t, []any{"", time.Time{}, false}, leftAfter(e, second(-1)), "the worker has been full ever since")
	assert.Equal(t, []any{"a", second(0), false}, leftAfter(e, second(1)))
	assert.Equal(t, []any{"a", second(0), true}, leftAfter(e, second(4)))

	e.Handles = func(job Waiting) bool { return job.Kind == "kind b" }
	assert.Equal(t, []any{"b", second(3), false}, leftAfter(e, second(4)), "the other kind is another worker's")
	e.AnyHandles = e.Handles
	assert.Contains(t, checkUnhandled(e).Summary, `their kind: "kind a".`)
	assert.Equal(t, second(0), checkUnhandled(e).Since)
}

func TestAJobThatComesRoundAgainStartsAFreshWait(t *testing.T) {
	t.Parallel()
	e := watch()
	for i := range 9 {
		e.Waits = e.Waits.Next([]Waiting{{ID: "a", Turn: strconv.Itoa(i)}}, second(i))
	}
	assert.Equal(t, []any{"a", second(8), false}, leftAfter(e, second(9)))
}

func TestOddRowsAreDatedFromWhenTheyWereFirstFound(t *testing.T) {
	t.Parallel()
	e := provenIdle()
	drifted, orphan := OddRow{ID: "1", Status: "NEW"}, OddRow{ID: "2", Orphan: true}
	find := func(at int, rows ...OddRow) {
		e.Now = second(at)
		e.FollowOddRows(rows)
	}
	find(0, OddRow{ID: "1", Status: "DRAFT"})
	find(1, orphan, drifted)
	assert.Equal(t, second(0), checkStatuses(e).Since)
	assert.Contains(t, checkStatuses(e).Summary, `1 row that will never run, with a status that the mapping does not know: "NEW".`)
	find(2, orphan)
	assert.Empty(t, checkStatuses(e).State)
	assert.Equal(t, second(1), checkOrphans(e).Since)
	e.Troubles = []Trouble{{Cause: queue.Orphaned, Subjects: []string{"9"}}}
	assert.Equal(t, []string{"2", "9"}, e.OddIDs())
}
