package handlers

import (
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheReaperKillsOnlyTheGroupsUnderWay(t *testing.T) {
	t.Parallel()
	var r reaper
	start := func() (*exec.Cmd, func()) {
		cmd := exec.CommandContext(t.Context(), "sleep", "60")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		require.NoError(t, cmd.Start())
		return cmd, r.watch(cmd.Process.Pid)
	}
	finished, forget := start()
	running, _ := start()
	forget()
	require.NoError(t, r.input.Close())
	require.EqualError(t, running.Wait(), "signal: killed")
	require.NoError(t, finished.Process.Signal(syscall.SIGTERM))
	assert.EqualError(t, finished.Wait(), "signal: terminated")
}
