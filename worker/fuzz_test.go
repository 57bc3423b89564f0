package worker

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/config"
	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzAFileOfSettingsIsReadOrRefusedByLine(f *testing.F) {
	variants.Add(f, "lease = \"30s\"\npayload_memory = \"64MiB\"\nqueue = [\"a\", \"b\"]\n",
		"[queues.mail]\nconcurrency = 10\nmax_wait = \"off\"\n",
		"[queues.\"a.b\".kinds.k]\njob_timeout = \"1m\"\nhandler_command = \"true\"\n", "queues = {a = {max_attempts = 3}}\n",
		"[[queues]]\nlog_level = \"debug\"\n",
		"[[other]]\nlease = 1\n", "queues.a.kinds.k.stall_after = \"5s\"\n")
	path := filepath.Join(f.TempDir(), "canaryq.toml")
	f.Setenv("CANARYQ_CONFIG", path)
	read := func(t *testing.T, text string) (map[string]QueueConfig, error) {
		t.Helper()
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		var c Config
		_, err := new(config.Settings).Read(c.takeEntry)
		return c.PerQueue, err
	}
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(strings.ToLower(text), "file") { // It would read another.
			return
		}
		perQueue, err := read(t, text)
		if err != nil {
			require.Regexp(t, `canaryq.toml(, line [1-9]\d*: |, which is empty|: )`, err.Error())
			return
		}
		if !strings.ContainsAny(text, "\r\ufeff") && !strings.Contains(text, `"""`) && !strings.Contains(text, `'''`) {
			fromWindows, err := read(t, "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n"))
			require.NoError(t, err)
			require.Equal(t, perQueue, fromWindows)
		}
	})
}
