package engine

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAHangNeedsSeveralJobsInARowAndEndsWithThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := hangs{}
		timeOut := func(ids ...string) {
			for _, id := range ids {
				h.note("mail", id, true)
			}
		}
		hung := func(running bool) bool { return !h.since(map[string]bool{"mail": running}).IsZero() }

		timeOut("1", "1", "1", "1", "1", "2", "3", "4")
		assert.False(t, hung(true), "a job counts once")
		h.note("fax", "9", false)
		timeOut("5")
		assert.True(t, hung(false), "another handler's success proves nothing")

		time.Sleep(time.Hour)
		assert.True(t, hung(true), "the next job has not ended yet")
		assert.False(t, hung(false), "nothing is left to try")
		assert.False(t, hung(true), "a later job gets its chance")
		timeOut("6")
		assert.True(t, hung(true))

		h.note("mail", "7", false)
		timeOut("8")
		assert.False(t, hung(true))
	})
}
