package alert

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzAnEscalationMeansTheSameWhenWritten(f *testing.F) {
	variants.Add(f, "0s:slack,5m:pagerduty", " 1h30m : LOG ,, 0:slack, 0s:slack", "-1s:log", "5m:email", "5:log", "0s:https://hooks.example/hunter2")
	f.Fuzz(func(t *testing.T, typed string) {
		configured := []Name{"slack", "pagerduty"}
		var r, clean reader
		tiers := r.tiers(typed, configured)
		var entries []string
		for i, tier := range tiers {
			require.True(t, tier.After >= 0 && (i == 0 || tier.After > tiers[i-1].After), tiers)
			require.Subset(t, append(configured, Log), tier.Channels)
			for _, channel := range tier.Channels {
				entries = append(entries, fmt.Sprint(tier.After, ":", channel))
			}
		}
		require.Equal(t, tiers, clean.tiers(strings.Join(entries, ","), configured))
		require.Zero(t, clean)
		require.NotContains(t, fmt.Sprint(r), "hunter2")
	})
}

// A password with a character that was not escaped must not be taken for the server's address.
func FuzzAnSMTPPasswordStaysAPassword(f *testing.F) {
	variants.Add(f, "plain", "a/b", "25#x", "25?tls=off", "p%40ss", "a@b:c", "[::1]")
	f.Fuzz(func(t *testing.T, password string) {
		if u, ok := parseSMTPURL("smtp://me:" + password + "@127.0.0.1:2525"); ok {
			require.Equal(t, "127.0.0.1:2525", u.Host)
		}
	})
}
