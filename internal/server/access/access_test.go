package access

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const adminToken, viewerToken = "the-admin-token-1234", "the-viewer-token-123"

func TestTokensThatWouldLeaveTheServerOpenAreRefused(t *testing.T) {
	for want, tokens := range map[string]map[Role]string{
		"serve needs a token":                          {Admin: ""},
		"CANARYQ_VIEWER_TOKEN must be one line of 16":  {Admin: adminToken, Viewer: "fifteen-letters"},
		"CANARYQ_ADMIN_TOKEN must be one line":         {Admin: adminToken + "\nmore"},
		"CANARYQ_ADMIN_TOKEN and CANARYQ_VIEWER_TOKEN": {Admin: adminToken, Viewer: adminToken},
	} {
		_, err := NewTokens(tokens)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), adminToken)
	}
}

func TestOnlyAConfiguredTokenHasARole(t *testing.T) {
	tokens, err := NewTokens(map[Role]string{Admin: adminToken, Viewer: viewerToken})
	require.NoError(t, err)
	assert.Equal(t, Admin, tokens.RoleOf(" "+adminToken+"\r\n"))
	assert.Equal(t, Viewer, tokens.RoleOf(viewerToken))
	assert.Empty(t, tokens.RoleOf(""), "the producer has no token, which is not an empty one")
	assert.Empty(t, tokens.RoleOf(adminToken[:19]))
}

func TestASessionEndsWithItsTimeOrItsToken(t *testing.T) {
	tokens, err := NewTokens(map[Role]string{Admin: adminToken, Viewer: viewerToken})
	require.NoError(t, err)
	now := time.Now()
	session := tokens.Session(Viewer, now)
	assert.NotContains(t, session, viewerToken)
	assert.Equal(t, Viewer, tokens.SessionRole(session, now.Add(SessionLife-time.Minute)))
	assert.Empty(t, tokens.SessionRole(session, now.Add(SessionLife+time.Second)))
	assert.Empty(t, tokens.SessionRole(strings.Replace(session, "viewer", "admin", 1), now))
	assert.Empty(t, tokens.SessionRole(tokens.Session(Producer, now), now), "a role with no token has no key")

	changed, err := NewTokens(map[Role]string{Admin: adminToken, Viewer: viewerToken + "4"})
	require.NoError(t, err)
	assert.Empty(t, changed.SessionRole(session, now))
}
