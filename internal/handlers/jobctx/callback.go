package jobctx

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"strings"
)

// ErrLater is what a handler returns to leave its job running until its callback is told the outcome.
var ErrLater = errors.New("the job finishes later, through its callback")

// CallbackPath, and then a [Ticket], follows the server's URL in a callback's.
const CallbackPath = "/v1/callbacks/"

// CallbackURL returns that of the attempt that ctx belongs to, or "" if it has none.
func CallbackURL(ctx context.Context) string {
	if attempt, ok := From(ctx).(interface{ CallbackURL() string }); ok {
		return attempt.CallbackURL()
	}
	return ""
}

// A Ticket is the right to end one attempt. It is signed with the lease's token,
// which only the database and the worker know, and which the next attempt
// replaces. The token itself would not do: all the jobs of a claim share it.
type Ticket struct {
	Queue, ID string
	signature []byte
}

const signatureBytes = 16

// NewTicket signs a ticket.
func NewTicket(queue, id string, token int64) Ticket {
	mac := hmac.New(sha256.New, binary.BigEndian.AppendUint64(nil, uint64(token)))
	mac.Write([]byte(queue + "/" + id))
	return Ticket{Queue: queue, ID: id, signature: mac.Sum(nil)[:signatureBytes]}
}

// Encode returns one segment of a URL's path.
func (t Ticket) Encode() string {
	return base64.RawURLEncoding.EncodeToString([]byte(string(t.signature) + t.Queue + "/" + t.ID))
}

// DecodeTicket reads what [Ticket.Encode] wrote. Nothing in it can be trusted until [Ticket.SignedWith] says so.
func DecodeTicket(encoded string) (t Ticket, ok bool) {
	decoded, err := base64.RawURLEncoding.Strict().DecodeString(encoded)
	if err != nil || len(decoded) < signatureBytes {
		return t, false
	}
	t.signature = decoded[:signatureBytes]
	t.Queue, t.ID, ok = strings.Cut(string(decoded[signatureBytes:]), "/")
	return t, ok
}

// SignedWith reports whether the ticket is that of the attempt whose lease has this token.
func (t Ticket) SignedWith(token int64) bool {
	return hmac.Equal(t.signature, NewTicket(t.Queue, t.ID, token).signature)
}
