package jobctx

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzOutputIsAResultOnlyIfItIsJSON(f *testing.F) {
	variants.Add(f, `{"a": [1, "é"]}`, "\ufeff 42\r\n", "done", `{} {}`, `"\xff"`, "")
	f.Fuzz(func(t *testing.T, output string) {
		result := FromText([]byte(output))
		if json.Valid([]byte(output)) {
			require.Equal(t, utf8.ValidString(output), result.JSON != nil)
			require.Equal(t, result.JSON == nil, result.Note != "")
			require.Equal(t, result, FromText([]byte("\ufeff"+output+"\r\n")))
		}
		require.True(t, result.JSON == nil || json.Valid(result.JSON) && utf8.Valid(result.JSON))
	})
}
