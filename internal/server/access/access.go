// Package access says who may use the HTTP API and the console, and for what.
package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Role is a kind of token. The zero value may do nothing.
type Role string

// The roles.
const (
	Admin    Role = "admin"
	Producer Role = "producer"
	Viewer   Role = "viewer"
)

// Roles lists them all.
func Roles() []Role { return []Role{Admin, Producer, Viewer} }

// Setting names the variable that holds the role's token.
func (r Role) Setting() string { return "CANARYQ_" + strings.ToUpper(string(r)) + "_TOKEN" }

// A Right is something that some roles may do, in words that follow "may".
type Right string

// The rights.
const (
	Enqueue      Right = "enqueue jobs"
	Signal       Right = "send signals"
	ReadJob      Right = "read a job"
	ReadResults  Right = "read results"
	ReadPayloads Right = "read payloads, errors, steps and logs"
	Look         Right = "list jobs and queues"
	Change       Right = "change jobs and queues"
)

// May reports whether the role has a right.
func (r Role) May(right Right) bool {
	switch r {
	case Admin:
		return true
	case Producer:
		return right == Enqueue || right == Signal || right == ReadJob || right == ReadResults
	case Viewer:
		return right == Look || right == ReadJob
	default:
		return false
	}
}

// Refusal says that the role lacks a right.
func (r Role) Refusal(right Right) string { return fmt.Sprintf("the %s token may not %s", r, right) }

const minTokenLength = 16

// Tokens recognises the configured tokens. It keeps only their digests.
type Tokens struct{ digests map[Role][sha256.Size]byte }

// NewTokens refuses a set of tokens that would leave the server open or a role in doubt.
func NewTokens(tokens map[Role]string) (Tokens, error) {
	t := Tokens{digests: map[Role][sha256.Size]byte{}}
	for _, role := range Roles() {
		token := tokens[role]
		switch {
		case token == "":
		case utf8.RuneCountInString(token) < minTokenLength || strings.ContainsFunc(token, unicode.IsControl):
			return Tokens{}, fmt.Errorf("%s must be one line of %d characters or more: make one with `openssl rand -hex 24`",
				role.Setting(), minTokenLength)
		case t.RoleOf(token) != "":
			return Tokens{}, fmt.Errorf("%s and %s are the same: give each role its own token", t.RoleOf(token).Setting(), role.Setting())
		default:
			t.digests[role] = sha256.Sum256([]byte(token))
		}
	}
	if len(t.digests) == 0 {
		return Tokens{}, errors.New("serve needs a token: set CANARYQ_ADMIN_TOKEN, CANARYQ_PRODUCER_TOKEN or CANARYQ_VIEWER_TOKEN, " +
			"to the output of `openssl rand -hex 24` for example")
	}
	return t, nil
}

// RoleOf returns the role of a token, or none. It takes the same time whatever the token has in common with a real one.
func (t Tokens) RoleOf(token string) (found Role) {
	offered := sha256.Sum256([]byte(strings.TrimSpace(token)))
	for role, digest := range t.digests {
		if subtle.ConstantTimeCompare(offered[:], digest[:]) == 1 {
			found = role
		}
	}
	return found
}

// Bearer returns the role of a request's bearer token, or none.
func (t Tokens) Bearer(r *http.Request) Role { return t.RoleOf(bearer(r)) }

func bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return token
}

type roleKey struct{}

// With notes the role of a request in its context.
func With(ctx context.Context, role Role) context.Context {
	return context.WithValue(ctx, roleKey{}, role)
}

// From returns the role that [With] noted, or none.
func From(ctx context.Context) Role {
	role, _ := ctx.Value(roleKey{}).(Role)
	return role
}
