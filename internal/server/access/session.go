package access

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"strconv"
	"strings"
	"time"
)

// SessionLife is how long a browser stays signed in.
const SessionLife = 7 * 24 * time.Hour

// Session returns what a browser keeps in place of the role's token. It is signed
// with the token, so every replica accepts it, and changing the token ends it.
func (t Tokens) Session(role Role, now time.Time) string {
	return t.sign(role, now.Add(SessionLife).Unix())
}

func (t Tokens) sign(role Role, ends int64) string {
	return t.seal(role, "session", string(role)+"."+strconv.FormatInt(ends, 10))
}

// seal appends a signature to a claim, which is good for one purpose.
func (t Tokens) seal(role Role, purpose, claim string) string {
	key := t.digests[role]
	mac := hmac.New(sha256.New, key[:])
	mac.Write([]byte(purpose + " " + claim))
	return claim + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil))
}

// SessionRole returns the role of a session that is genuine and has not ended, or none.
func (t Tokens) SessionRole(session string, now time.Time) Role {
	name, rest, _ := strings.Cut(session, ".")
	until, _, _ := strings.Cut(rest, ".")
	ends, err := strconv.ParseInt(until, 10, 64)
	role := Role(name)
	if _, known := t.digests[role]; !known || err != nil || now.Unix() >= ends || !hmac.Equal([]byte(session), []byte(t.sign(role, ends))) {
		return ""
	}
	return role
}
