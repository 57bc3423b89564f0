package callback

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func TestATicketIsForOneAttemptOfOneJob(t *testing.T) {
	ticket, ok := DecodeTicket(NewTicket("mail", "a/b ?é", "1-a_b", 7).Encode())
	require.True(t, ok)
	assert.Equal(t, []string{"mail", "a/b ?é"}, []string{ticket.Queue, ticket.ID})
	assert.True(t, ticket.SignedWith(7))
	assert.False(t, ticket.SignedWith(9))
	ticket.ID = "another of the same claim"
	assert.False(t, ticket.SignedWith(7))
	for _, bad := range []string{"", "%", "c2hvcnQ"} {
		_, ok := DecodeTicket(bad)
		assert.False(t, ok, bad)
	}
}

func FuzzOnlyTheGenuineTicketIsSigned(f *testing.F) {
	genuine := NewTicket("mail", "a/42", "1-a_b", 7)
	variants.Add(f, genuine.Encode(), NewTicket("mail", "a/42", "1-a_b", 8).Encode(), Ticket{"mail", "a/43", "1-a_b", genuine.signature}.Encode(), "")
	f.Fuzz(func(t *testing.T, encoded string) {
		ticket, ok := DecodeTicket(encoded)
		// Base64 passes over line breaks.
		require.Equal(t, strings.NewReplacer("\r", "", "\n", "").Replace(encoded) == genuine.Encode(), ok && ticket.SignedWith(7))

		ticket, ok = DecodeTicket(NewTicket("mail", encoded, "1-a_b", 9).Encode())
		require.True(t, ok && ticket.Queue == "mail" && ticket.ID == encoded && ticket.SignedWith(9))
	})
}
