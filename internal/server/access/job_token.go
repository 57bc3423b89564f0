package access

import (
	"cmp"
	"context"
	"crypto/hmac"
	"encoding/base64"
	"net/http"
	"strconv"
	"strings"
	"time"
)

// OneJob is the role of a job token. It has no right, only a [Grant].
const OneJob Role = "job"

// A Grant lets a browser read one job's state, progress, stream and result.
type Grant struct {
	// Table is the queue of an adopted table, and empty for canaryq.jobs.
	Table, ID string
	Ends      time.Time
}

// JobToken signs a grant as a session is signed: every replica accepts it, and changing the issuer's token ends it.
func (t Tokens) JobToken(issuer Role, grant Grant) string {
	encode := base64.RawURLEncoding.EncodeToString
	parts := []string{string(issuer), strconv.FormatInt(grant.Ends.Unix(), 10), encode([]byte(grant.Table)), encode([]byte(grant.ID))}
	return t.seal(issuer, "job", strings.Join(parts, "."))
}

// GrantOf returns the grant of a job token that is genuine and has not ended.
func (t Tokens) GrantOf(token string, now time.Time) (Grant, bool) {
	token = strings.TrimSpace(token)
	parts := strings.Split(token, ".")
	if len(parts) != 5 {
		return Grant{}, false
	}
	// A part that cannot be read would be written otherwise, and so fails the comparison.
	ends, _ := strconv.ParseInt(parts[1], 10, 64)
	table, _ := base64.RawURLEncoding.DecodeString(parts[2])
	id, _ := base64.RawURLEncoding.DecodeString(parts[3])
	issuer := Role(parts[0])
	grant := Grant{Table: string(table), ID: string(id), Ends: time.Unix(ends, 0)}
	_, known := t.digests[issuer]
	if !known || !issuer.May(ReadResults) || !now.Before(grant.Ends) || !hmac.Equal([]byte(token), []byte(t.JobToken(issuer, grant))) {
		return Grant{}, false
	}
	return grant, true
}

type grantKey struct{}

// Identify returns the request's context with its role, and its grant if it has a job token. No other token counts in a URL.
func (t Tokens) Identify(r *http.Request, now time.Time) context.Context {
	grant, granted := t.GrantOf(cmp.Or(bearer(r), r.URL.Query().Get("token")), now)
	if !granted {
		return With(r.Context(), t.Bearer(r))
	}
	return context.WithValue(With(r.Context(), OneJob), grantKey{}, grant)
}

// GrantFrom returns the grant that [Tokens.Identify] noted, if any.
func GrantFrom(ctx context.Context) (Grant, bool) {
	grant, granted := ctx.Value(grantKey{}).(Grant)
	return grant, granted
}
