package text

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzForeignTextIsSafeToStoreAndShow(f *testing.F) {
	for i, s := range variants.Of("plain", "naïve 日本語 text", "a\x00b\x1b[2Jc\u202e", "it's `here`\n") {
		f.Add(s, uint8(i%24))
	}
	f.Fuzz(func(t *testing.T, s string, limit uint8) {
		trimmed := Trim(s, int(limit))
		require.True(t, len(trimmed) <= int(limit) && utf8.ValidString(trimmed) && !strings.Contains(trimmed, "\x00"), "%q", trimmed)
		if len(s) <= int(limit) && utf8.ValidString(s) && !strings.Contains(s, "\x00") {
			require.Equal(t, s, trimmed)
		}
		for _, shown := range []string{Printable(s), Shell(s)} {
			require.NotRegexp(t, `[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]`, shown)
			require.Equal(t, shown, Printable(shown))
		}
	})
}
