package e2e

import (
	"net"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv"
)

func TestTheDemoTellsItsStory(t *testing.T) {
	t.Parallel()
	result := testenv.Run(t, testenv.Env{}, "demo")
	require.Zero(t, result.Code, result.Stdout+result.Stderr)
	assert.Contains(t, result.Stdout, `the webhook gets status "resolved"`)
	assert.Contains(t, result.Stdout, "is failing")
	assert.Regexp(t, `ProcessJob: job 1, summarise, done in \d s`, result.Stdout)
}

func TestDevKeepsItsDataAndLeavesNothingRunning(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, wantID := range []string{"1", "2"} {
		dev := testenv.Start(t, testenv.Env{"CANARYQ_HTTP_ADDRESS": "off"}, "dev", "--dir", dir)
		testenv.Eventually(t, "dev is up", func() bool { return strings.Contains(dev.Output(), "worker started") })
		assert.Contains(t, get(t, regexp.MustCompile(`Temporal web UI +(\S+)`).FindStringSubmatch(dev.Output())[1]), "<html")
		assert.Contains(t, get(t, regexp.MustCompile(`Console +(\S+)`).FindStringSubmatch(dev.Output())[1]), "Sign out")
		shell := testenv.StartProgram(t, testenv.Env{}, "/bin/sh", "-c", `. "$0/env" && canaryq enqueue hello`, dir)
		require.Zero(t, shell.Wait(t), shell.Output())
		testenv.Eventually(t, "the job runs", func() bool { return strings.Contains(dev.Output(), "ran job "+wantID) })
		dev.Signal(syscall.SIGINT)
		require.Zero(t, dev.Wait(t))
		for _, address := range regexp.MustCompile(`(?m)^  (?:Temporal|PostgreSQL) +(\S+)$`).FindAllStringSubmatch(dev.Output(), -1) {
			_, err := net.Dial("tcp", address[1])
			require.Error(t, err, "%s is still up", address[0])
		}
	}
}
