package console

import (
	"net/http"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/server/access"
)

const cookieName = "canaryq_session"

func (c *console) roleOf(r *http.Request) access.Role {
	// Consoles under other paths or ports of the host may have left theirs too.
	for _, cookie := range r.CookiesNamed(cookieName) {
		if role := c.Tokens.SessionRole(cookie.Value, time.Now()); role != "" {
			return role
		}
	}
	return c.Tokens.Bearer(r)
}

type signInView struct{ Next, Mistake string }

func (c *console) askToSignIn(w http.ResponseWriter, r *http.Request, mistake string) {
	view := signInView{Next: r.PostFormValue("next"), Mistake: mistake}
	if r.Method == http.MethodGet && r.URL.Path != "/login" {
		view.Next = self(r)
	}
	w.Header().Set("WWW-Authenticate", "Bearer")
	c.render(w, r, http.StatusUnauthorized, page{Template: "login", Title: "Sign in", NoRefresh: true, View: view})
}

func (c *console) signIn(w http.ResponseWriter, r *http.Request) {
	role := c.Tokens.RoleOf(r.PostFormValue("token"))
	switch {
	case role == "":
		c.askToSignIn(w, r, "That is not one of this server's tokens.")
	case !role.May(access.Look):
		c.askToSignIn(w, r, "The producer token is only for the API. Use the admin or the viewer token.")
	default:
		c.Changed(access.With(r.Context(), role), "signed in")
		c.setSession(w, r, c.Tokens.Session(role, time.Now()), access.SessionLife)
		redirect(w, r, ownPage(r.PostFormValue("next")))
	}
}

// signInByLink takes the session in the link that `canaryq dev` prints.
func (c *console) signInByLink(w http.ResponseWriter, r *http.Request) {
	session := r.URL.Query().Get("session")
	switch {
	case c.Tokens.SessionRole(session, time.Now()) != "":
		c.setSession(w, r, session, access.SessionLife)
		redirect(w, r, "")
	case session != "":
		c.askToSignIn(w, r, "That link has expired.")
	default:
		c.askToSignIn(w, r, "")
	}
}

func (c *console) signOut(w http.ResponseWriter, r *http.Request) {
	c.setSession(w, r, "", -time.Second)
	redirect(w, r, "")
}

// setSession names no path, so the browser takes the folder of /login, which is the console's under any prefix.
func (c *console) setSession(w http.ResponseWriter, r *http.Request, session string, life time.Duration) {
	secure := strings.HasPrefix(r.Header.Get("Origin"), "https:") || r.Header.Get("X-Forwarded-Proto") == "https"
	http.SetCookie(w, &http.Cookie{
		Name: cookieName, Value: session, MaxAge: int(life.Seconds()), HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: secure,
	})
}
