package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAHangNeedsSeveralJobsInARowAndEndsWithThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var h hang
		timeOut := func(ids ...string) {
			for _, id := range ids {
				h.note(id, true)
			}
		}
		hung := func(running bool) bool {
			if !running {
				h.expire()
			}
			return !h.since.IsZero()
		}

		timeOut("1", "1", "1", "1", "1", "2", "3", "4")
		assert.False(t, hung(true), "a job counts once")
		timeOut("5")
		assert.True(t, hung(false))

		time.Sleep(time.Hour)
		assert.True(t, hung(true), "the next job has not ended yet")
		assert.False(t, hung(false), "nothing is left to try")
		assert.False(t, hung(true), "a later job gets its chance")
		timeOut("6")
		assert.True(t, hung(true))

		h.note("7", false)
		timeOut("8")
		assert.False(t, hung(true))
	})
}
