// Package callback has the ticket in the URL through which a handler outside Go reaches its attempt.
package callback

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"strings"
)

// Path, and then a [Ticket], follows the server's URL in a callback's.
const Path = "/v1/callbacks/"

// A Ticket is the right to act for one attempt. It is signed with the lease's token,
// which only the database and the worker know, and which the next attempt
// replaces. The token itself would not do: all the jobs of a claim share it.
type Ticket struct {
	Queue, ID string
	Life      string
	signature []byte
}

const signatureBytes = 16

// NewTicket signs a ticket.
func NewTicket(queue, id, life string, token int64) Ticket {
	mac := hmac.New(sha256.New, binary.BigEndian.AppendUint64(nil, uint64(token)))
	t := Ticket{Queue: queue, ID: id, Life: life}
	mac.Write([]byte(t.subject()))
	t.signature = mac.Sum(nil)[:signatureBytes]
	return t
}

// subject has the id last, as that may hold anything.
func (t Ticket) subject() string { return strings.TrimSuffix(t.Queue+" "+t.Life, " ") + "/" + t.ID }

// Encode returns one segment of a URL's path.
func (t Ticket) Encode() string {
	return base64.RawURLEncoding.EncodeToString([]byte(string(t.signature) + t.subject()))
}

// DecodeTicket reads what [Ticket.Encode] wrote. Nothing in it can be trusted until [Ticket.SignedWith] says so.
func DecodeTicket(encoded string) (t Ticket, ok bool) {
	decoded, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if err != nil || len(decoded) < signatureBytes {
		return t, false
	}
	t.signature = decoded[:signatureBytes]
	t.Queue, t.ID, ok = strings.Cut(string(decoded[signatureBytes:]), "/")
	t.Queue, t.Life, _ = strings.Cut(t.Queue, " ")
	return t, ok
}

// SignedWith reports whether the ticket is that of the attempt whose lease has this token.
func (t Ticket) SignedWith(token int64) bool {
	return hmac.Equal(t.signature, NewTicket(t.Queue, t.ID, t.Life, token).signature)
}
