package store

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The pool is refused in spells, and the direct URL from some moment on. Each is tried as often as it may be.
func TestUnderTenLoginsAreRefusedInAnyWindow(t *testing.T) {
	t.Parallel()
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		var b backoff
		var refusals []time.Time
		var poolIsWrong, poolWasRefused, directWasRefused bool
		directBreaks := random.IntN(1000)
		for second := range 1000 {
			now := time.Unix(int64(second), 0)
			refuse := func() {
				b.refused(now)
				refusals = append(refusals, now)
			}
			if random.IntN(100) == 0 {
				poolIsWrong = !poolIsWrong
			}
			if !poolWasRefused || !now.Before(b.end()) {
				poolWasRefused = poolIsWrong
				if poolIsWrong {
					refuse()
				}
			}
			if second >= directBreaks && (!directWasRefused || !now.Before(b.end().Add(directYield))) {
				directWasRefused = true
				refuse()
			}
		}
		for i := 9; i < len(refusals); i++ {
			require.Greater(t, refusals[i].Sub(refusals[i-9]), refusalWindow, "seed %d", seed)
		}
	}
}
