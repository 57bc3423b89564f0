package console

import (
	"bytes"
	"encoding/json"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
	"github.com/canaryq/canaryq/internal/text"
)

func FuzzADocumentShowsItsJSONAndNothingElse(f *testing.F) {
	variants.Add(f, `{"a": [1, 2.5e3, {}], "b:,": {"c": null}}`, `"a \"quoted\" \\ word"`, `[[], [ ], true]`, `{"é": "\u001b"}`)
	f.Fuzz(func(t *testing.T, raw string) {
		d := newDocument([]byte(raw))
		var given, shown, compact bytes.Buffer
		if json.Compact(&given, []byte(raw)) != nil || d.Cut || text.Printable(given.String()) != given.String() {
			return
		}
		for _, piece := range d.Pieces {
			shown.WriteString(piece.Text)
		}
		require.NoError(t, json.Compact(&compact, shown.Bytes()))
		require.Equal(t, given.String(), compact.String())
	})
}

func FuzzAFiltersLinkLeadsToTheSameList(f *testing.F) {
	variants.Add(f, "queue=mail&state=Dead&kind=a%26b&group=+g+", "since=15m&until=2030-01-31T09:00:00Z&offset=50&depth=100000", "before=42&like=x&from=1h&state=failures")
	f.Fuzz(func(t *testing.T, query string) {
		values, _ := url.ParseQuery(query)
		typed := readFilter(values)
		_, linked, _ := strings.Cut(typed.Link(), "?")
		values, err := url.ParseQuery(linked)
		require.NoError(t, err)
		require.Equal(t, typed, readFilter(values))
		search, _ := typed.search(time.Unix(1_800_000_000, 0))
		require.True(t, search.Offset >= 0 && search.Depth > 0 && max(search.Offset, search.Depth) <= maxDepth, search)
	})
}
