package text

import (
	"math/rand/v2"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnyBytesComeOutStorableAndPrintable(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "é", "日", "😀", "\x00", "\xff", "\xe6\x97", "\x1b[2J", "\u009b", "\u202e", "\n"}
	for range 5000 {
		var input string
		for range random.IntN(12) {
			input += pieces[random.IntN(len(pieces))]
		}
		limit := random.IntN(20)
		trimmed := Trim(input, limit)
		require.True(t, utf8.ValidString(trimmed) && len(trimmed) <= limit && !strings.Contains(trimmed, "\x00"), "%q to %d: %q", input, limit, trimmed)
		require.False(t, strings.ContainsAny(Printable(input), "\x00\x1b\u009b\u202e\n"), "%q", input)
	}
	assert.Equal(t, []string{"Größe", "ab…", `a\x1b é`}, []string{Trim("Größe", 7), Trim("abcdef", 5), Printable("a\x1b é")})
}
