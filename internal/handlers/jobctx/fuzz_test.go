package jobctx

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzOnlyTheGenuineTicketIsSigned(f *testing.F) {
	genuine := NewTicket("mail", "a/42", 7)
	variants.Add(f, genuine.Encode(), NewTicket("mail", "a/42", 8).Encode(), Ticket{"mail", "a/43", genuine.signature}.Encode(), "")
	f.Fuzz(func(t *testing.T, encoded string) {
		ticket, ok := DecodeTicket(encoded)
		// Base64 passes over line breaks.
		require.Equal(t, strings.NewReplacer("\r", "", "\n", "").Replace(encoded) == genuine.Encode(), ok && ticket.SignedWith(7))

		ticket, ok = DecodeTicket(NewTicket("mail", encoded, 9).Encode())
		require.True(t, ok && ticket.Queue == "mail" && ticket.ID == encoded && ticket.SignedWith(9))
	})
}

func FuzzOutputIsAResultOnlyIfItIsJSON(f *testing.F) {
	variants.Add(f, `{"a": [1, "é"]}`, "\ufeff 42\r\n", "done", `{} {}`, `"\xff"`, "")
	f.Fuzz(func(t *testing.T, output string) {
		result := FromText([]byte(output))
		if json.Valid([]byte(output)) {
			require.Equal(t, utf8.ValidString(output), result.JSON != nil)
			require.Equal(t, result.JSON == nil, result.Note != "")
			require.Equal(t, result, FromText([]byte("\ufeff"+output+"\r\n")))
		}
		require.True(t, result.JSON == nil || json.Valid(result.JSON) && utf8.Valid(result.JSON))
	})
}
