package server_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/server"
	"github.com/canaryq/canaryq/internal/server/access"
	"github.com/canaryq/canaryq/internal/testenv"
	"github.com/canaryq/canaryq/jobs"
)

func TestTheConsoleIsClosed(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.FreeAddress(t))
	id := s.enqueue(t, jobs.Request{Queue: "mail", Kind: "welcome"})
	post := func(path, form string, headers ...string) reply {
		return s.call(t, "", "POST "+path, form, append(headers, "Content-Type", "application/x-www-form-urlencoded")...)
	}

	for _, path := range []string{"/", "/jobs", "/jobs/" + id, "/jobs/" + id + "/payload", "/queues/mail", "/audit", "/confirm", "/nope", "/login?session=admin.9999999999.x"} {
		page := s.call(t, "", "GET "+path, "")
		assert.Equal(t, http.StatusUnauthorized, page.status, path)
		assert.NotContains(t, page.body, "welcome")
		assert.Contains(t, page.header.Get("Content-Security-Policy"), "default-src 'none'")
	}
	assert.Equal(t, http.StatusForbidden, s.call(t, access.Producer, "GET /jobs", "").status)

	signIn := "token=" + tokens[access.Admin]
	cookie, err := http.ParseSetCookie(post("/login", signIn).header.Get("Set-Cookie"))
	require.NoError(t, err)
	assert.True(t, cookie.HttpOnly && cookie.SameSite == http.SameSiteLaxMode && !cookie.Secure)
	assert.NotContains(t, cookie.Value, testenv.Secret)
	assert.Contains(t, post("/login", signIn, "X-Forwarded-Proto", "https").header.Get("Set-Cookie"), "Secure")
	for _, next := range []string{"//127.0.0.2", "http://127.0.0.2", "/other", "../other", `\\127.0.0.2`, "%2e%2e/other"} {
		assert.Equal(t, "./", post("/login", signIn+"&next="+url.QueryEscape(next)).header.Get("Location"), next)
	}
	assert.Contains(t, s.call(t, "", "GET "+s.server.SignInURL(access.Admin), "").header.Get("Set-Cookie"), "admin.")

	session, cancel := cookie.Name+"="+cookie.Value, "do=cancel&queue=mail"
	assert.Equal(t, http.StatusUnauthorized, s.call(t, "", "GET /v1/jobs", "", "Cookie", session).status, "the API takes no cookie")
	assert.Equal(t, http.StatusForbidden, post("/repair", cancel+"&id="+id, "Cookie", session, "Origin", "http://127.0.0.2").status)
	assert.Equal(t, http.StatusForbidden, post("/repair", cancel+"&id="+id, "Cookie", session, "Sec-Fetch-Site", "same-site").status)
	assert.Equal(t, http.StatusUnprocessableEntity, post("/repair", cancel, "Cookie", session).status, "no selection is not every job")
	assert.Equal(t, http.StatusBadRequest, post("/repair", cancel+"&x="+strings.Repeat("x", 1<<17), "Cookie", session).status)
	assert.Equal(t, jobs.Ready, s.stateOf(t, id))
	assert.Equal(t, http.StatusSeeOther, post("/repair", cancel+"&id="+id, "Cookie", session, "Origin", s.url).status)
	assert.Equal(t, jobs.Cancelled, s.stateOf(t, id))

	// A proxy may also pass its prefix on.
	prefixed, _ := s.serve(t, server.Config{URL: &url.URL{Scheme: "http", Host: "127.0.0.1", Path: "/ops"}})
	for _, path := range []string{"/ops/jobs/" + id, "/ops/v1/jobs/" + id, "/v1/jobs/" + id} {
		assert.Contains(t, s.call(t, access.Viewer, "GET "+prefixed.LocalURL()+path, "").body, "welcome", path)
	}
}
