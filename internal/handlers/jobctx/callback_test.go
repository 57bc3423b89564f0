package jobctx

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestATicketIsForOneAttemptOfOneJob(t *testing.T) {
	ticket, ok := DecodeTicket(NewTicket("mail", "a/b ?é", 7).Encode())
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
