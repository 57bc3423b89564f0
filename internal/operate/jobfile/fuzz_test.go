package jobfile

import (
	"bytes"
	"encoding/json"
	"io"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
	"github.com/canaryq/canaryq/jobs"
)

func FuzzALineIsAJobOnlyIfItIsJSONAndHasAKind(f *testing.F) {
	variants.Add(f, `{"kind": "mail", "payload": {"to": "é"}}`, `{"payload": 1}`, `[`, `[{"kind": "k"}]`, `"text"`, `null`)
	f.Fuzz(func(t *testing.T, typed string) {
		line := bytes.TrimSpace([]byte(typed))
		if len(line) == 0 {
			return
		}
		valid := json.Valid(line) && utf8.Valid(line)
		if request, err := parse(line, jobs.Request{Queue: "q"}); err == nil {
			require.True(t, valid && line[0] == '{' && request.Kind != "" && request.Queue != "")
		}
		request, err := parse(line, jobs.Request{Kind: "k"})
		require.Equal(t, valid, err == nil)
		if valid {
			require.Equal(t, json.RawMessage(line), request.Payload)
			marked, err := io.ReadAll(Text(strings.NewReader("\ufeff" + string(line))))
			require.NoError(t, err)
			require.Equal(t, line, marked)
		}
	})
}
