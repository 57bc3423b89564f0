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
func watch(heads ...string) *WaitMemory {
	var waits WaitMemory
	for i, head := range heads {
		var snapshot Snapshot
		for _, id := range strings.Split(head, "") {
			snapshot.Head = append(snapshot.Head, Waiting{ID: id, Kind: "kind " + id})
		}
		waits.Update(snapshot, second(i))
	}
	return &waits
}

func anyKind(string) bool { return true }

func TestAJobIsLeftOverOnlyIfClaimsHadRoomForIt(t *testing.T) {
	t.Parallel()
	waits := watch("a", "a", "a", "ab", "ab")
	assert.Empty(t, waits.PassedOver(second(-1), grace, anyKind).IDs, "the worker has been full ever since")
	assert.Equal(t, Leftovers{Rows: Rows{[]string{"a"}, second(0)}}, waits.PassedOver(second(1), grace, anyKind))
	assert.Equal(t, Leftovers{Rows: Rows{[]string{"a"}, second(0)}, Overdue: true}, waits.PassedOver(second(4), grace, anyKind))

	onlyB := func(kind string) bool { return kind == "kind b" }
	assert.False(t, waits.PassedOver(second(4), grace, onlyB).Overdue, "the other kind is another worker's")
	assert.Equal(t, Unhandled{Kinds: []string{"kind a"}, Since: second(0)}, waits.Unhandled(onlyB))
}

func TestAJobThatComesRoundAgainStartsAFreshWait(t *testing.T) {
	t.Parallel()
	var waits WaitMemory
	for i := range 9 {
		waits.Update(Snapshot{Head: []Waiting{{ID: "a", Turn: strconv.Itoa(i)}}}, second(i))
	}
	assert.False(t, waits.PassedOver(second(9), grace, anyKind).Overdue)
}

func TestOddRowsAreDatedFromWhenTheyWereFirstFound(t *testing.T) {
	t.Parallel()
	var oddRows OddRowMemory
	drifted, orphan := OddRow{ID: "1", Status: "NEW"}, OddRow{ID: "2", Orphan: true}
	oddRows.Update([]OddRow{drifted}, second(0))
	assert.Equal(t, OddRows{Unknown: Rows{[]string{"1"}, second(0)}, Statuses: []string{"NEW"}, Orphans: Rows{[]string{"2"}, second(1)}},
		oddRows.Update([]OddRow{orphan, drifted}, second(1)))
	assert.Equal(t, OddRows{Orphans: Rows{[]string{"2"}, second(1)}}, oddRows.Update([]OddRow{orphan}, second(2)))
	assert.Equal(t, []string{"2", "9"}, oddRows.IDs([]Trouble{{Cause: queue.Orphaned, Subjects: []string{"9"}}}))
}
