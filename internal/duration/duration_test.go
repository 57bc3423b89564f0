package duration

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestDaysAreAUnit(t *testing.T) {
	for typed, want := range map[string]time.Duration{
		"2d": 48 * time.Hour, "1D12H": 36 * time.Hour, "1.5d": 36 * time.Hour, "-1d": -24 * time.Hour, "90s": 90 * time.Second, "0": 0,
	} {
		got, err := Parse(typed)
		assert.NoError(t, err, typed)
		assert.Equal(t, want, got, typed)
	}
	for _, typed := range []string{"", "d", "2", "2days", "1.2.3d", "1d2", "999999d"} {
		_, err := Parse(typed)
		assert.Error(t, err, typed)
	}
}
