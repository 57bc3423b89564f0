package access

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzOnlyAGenuineSessionHasARole(f *testing.F) {
	now, tokens := time.Unix(1_800_000_000, 0), Tokens{digests: map[Role][32]byte{"admin": {1}, "viewer": {2}}}
	viewer := tokens.Session("viewer", now)
	variants.Add(f, viewer, strings.Replace(viewer, "viewer", "admin", 1), tokens.Session("admin", now.Add(-SessionLife)), tokens.Session("producer", now), "admin..")
	f.Fuzz(func(t *testing.T, session string) {
		require.Equal(t, map[string]Role{viewer: "viewer"}[session], tokens.SessionRole(session, now))
	})
}
