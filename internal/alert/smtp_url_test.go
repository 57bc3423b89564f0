package alert

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnSMTPURLMeansWhatItSaysOrIsRefused(t *testing.T) {
	t.Parallel()
	for typed, want := range map[string]string{
		"SMTP://LocalHost:2525/?TLS=off":  "smtp://localhost:2525/?tls=off",
		"smtp://u%40x:p%2F@localhost:465": "smtps://u%40x:p%2F@localhost:465",
		"smtp://@localhost":               "smtp://localhost",
		"smtp://u:12/secret@localhost":    "", "smtp://u:12#secret@localhost": "", "smtp://:secret@localhost": "",
		"smtps://localhost?tls=off": "", "smtp://localhost:99999": "",
	} {
		u, ok := parseSMTPURL(typed)
		if assert.Equal(t, want != "", ok, typed) && ok {
			assert.Equal(t, want, u.String())
		}
	}
}
