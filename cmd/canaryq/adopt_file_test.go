package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/canaryq/canaryq/internal/adopt"
)

func TestASavedMappingIsAppliedAsItWasShown(t *testing.T) {
	f := newAdoptFixture(t)
	f.run(t, 0, "migrate", "--worker-role", f.worker)
	file := filepath.Join(t.TempDir(), "mail.toml")
	var shown adoptResult
	require.NoError(t, json.Unmarshal([]byte(f.adopt(t, 0, "--json", "--save", file, "--queue", "other",
		"--attempts", "tries\tmade", "--steps", `"a, b",c`, "--where", "user_id <> 'it''s'").Stdout), &shown))
	assert.Empty(t, f.mappings(t))

	saved, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Contains(t, string(saved), "# The status of a row that succeeded.\ndone = \"sent\"")
	write := func(content string) { require.NoError(t, os.WriteFile(file, []byte(content), 0o600)) }
	write("\uFEFF" + strings.ReplaceAll(string(saved), "\n", "\r\n"))
	f.db.Exec(t, `DELETE FROM mails`)
	f.run(t, 0, "adopt", "--file", file, "--apply")
	stored := f.mappings(t)[0]
	stored.Mapping.Version = 0
	assert.Equal(t, "other", stored.Queue)
	assert.Equal(t, shown.Mapping, stored.Mapping)

	inUTF16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(string(saved)) // As PowerShell writes it.
	require.NoError(t, err)
	write(inUTF16)
	assert.Regexp(t, `done +"posted"`, f.run(t, 0, "adopt", "--file", file, "--done", "posted").Stdout)
	for line, want := range map[string]string{
		`run_att = "x"`:              `unknown key "run_att"`,
		`apply = true`:               `unknown key "apply"`,
		`run_at = "nope"`:            `has no column "nope"`,
		`run_at = ["a"]`:             `key "run_at"`,
		`delete_when_done = "maybe"`: `key "delete_when_done"`,
		`canary_id = `:               `line`,
	} {
		write(string(saved) + line)
		assert.Contains(t, f.run(t, 2, "adopt", "--file", file, "--apply").Stderr, want)
	}
	write("")
	assert.Contains(t, f.run(t, 2, "adopt", "--file", file, "--queue", "other", "--apply").Stderr, "names no table")
}

func TestAQuestionGivesTheCommandToPaste(t *testing.T) {
	f := newAdoptFixture(t)
	f.db.Exec(t, `ALTER TABLE mails ADD "it's expiry" timestamptz; UPDATE mails SET "it's expiry" = now() + '1 day' WHERE id = 1`)
	assert.Contains(t, f.adopt(t, 2).Stderr, "\n  canaryq adopt mails --worker-role "+f.worker+` --ignore 'it'\''s expiry'`+"\n")

	var question adopt.FlagError
	require.NoError(t, json.Unmarshal([]byte(f.adopt(t, 2, "--json").Stdout), &question))
	out := f.adopt(t, 0, question.Answers[0].Flags...).Stdout
	assert.Contains(t, out, "no others:\n  status: set when an attempt ends\n\n")
	assert.Contains(t, out, "would run first: id 2\n  would not run: id 1, as it is not due: it's expiry is ")
}

func TestTheTriggerWakesTheQueue(t *testing.T) {
	f := newAdoptFixture(t)
	f.db.Exec(t, strings.Repeat(f.adopt(t, 0, "--trigger").Stdout, 2)) // A deploy may run it again.
	conn, err := f.db.Admin.Acquire(t.Context())
	require.NoError(t, err)
	defer conn.Release()
	_, err = conn.Exec(t.Context(), "LISTEN canaryq")
	require.NoError(t, err)
	f.db.Exec(t, `INSERT INTO mails DEFAULT VALUES`)
	woken, err := conn.Conn().WaitForNotification(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "mail", woken.Payload)
}
