package monitor

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestOnlyLastingSlownessEarnsALongRest(t *testing.T) {
	const ms, s = time.Millisecond, time.Second
	for name, c := range map[string]struct{ polls, rests []time.Duration }{
		"one slow poll": {[]time.Duration{ms, 4 * s, ms}, []time.Duration{0, 20 * ms, 20 * ms}},
		"a slow moment": {[]time.Duration{4 * s, 4 * s, ms}, []time.Duration{0, 2 * s, 20 * ms}},
		"no index":      {[]time.Duration{300 * ms, 300 * ms, 300 * ms, 300 * ms, 300 * ms}, []time.Duration{0, 2 * s, 4 * s, 6 * s, 6 * s}},
		"a huge table":  {[]time.Duration{4 * s, 4 * s, 4 * s, 4 * s, 4 * s, 4 * s, 4 * s}, []time.Duration{0, 2 * s, 4 * s, 8 * s, 16 * s, 32 * s, 60 * s}},
	} {
		var p pace
		var rests []time.Duration
		for _, took := range c.polls {
			p = p.after(took)
			rests = append(rests, p.rest)
		}
		assert.Equal(t, c.rests, rests, name)
	}
}
