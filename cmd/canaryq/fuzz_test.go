package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzAMappingFileMeansTheSameWhenSaved(f *testing.F) {
	variants.Add(f, "table = \"public.tasks\"\nqueue = \"q\"\nready = [\"new\", \"a,b\"]\ndone = 2\n", "where = \"org = 'a'\"\ndelete_when_done = true\nnull_is_ready = false\n",
		"Run-At = \"due\"\nwait_for = \"a:ms\"\nother = []\n", "steps = [\"\"]\nignore = [\"x\\ny\", '\"']\n")
	path := filepath.Join(f.TempDir(), "mapping.toml")
	load := func() (adopt.Options, error) {
		flags := new(pflag.FlagSet)
		options := adoptFlags(flags)
		table, queue, err := loadMapping(path, flags)
		options.Table, options.Queue = table, queue
		return *options, err
	}
	spelt := func(options adopt.Options) string {
		encoded, _ := json.Marshal(options)
		return strings.ReplaceAll(string(encoded), "[]", "null") // An empty list is none.
	}
	f.Fuzz(func(t *testing.T, text string) {
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		options, err := load()
		if err != nil {
			require.ErrorContains(t, err, "--file")
			return
		}
		require.NoError(t, saveMapping(path, options))
		again, err := load()
		require.NoError(t, err)
		require.Equal(t, spelt(options), spelt(again))
	})
}
