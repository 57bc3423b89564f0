package main

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// quietWait is how long a wait goes on before it says what for.
const quietWait = 5 * time.Second

// waitForJob prints only the result on standard output, so that it can be piped.
func waitForJob(cmd *cobra.Command, db *store.DB, id string, asJSON bool) error {
	defer time.AfterFunc(quietWait, func() {
		fmt.Fprintf(cmd.ErrOrStderr(), "Still waiting for job %[1]s. `canaryq why %[1]s` says what it is doing.\n", id)
	}).Stop()
	status, err := jobs.Wait(cmd.Context(), db, id)
	switch {
	case err != nil:
		return fmt.Errorf("job %s was enqueued and goes on, but the wait for it ended: %w", id, err)
	case asJSON:
		err = printJSON(cmd.OutOrStdout(), status)
	case status.Result != nil:
		err = printJSON(cmd.OutOrStdout(), status.Result)
	}
	switch {
	case err != nil:
		return err
	case status.State == jobs.Dead:
		return fmt.Errorf("job %[1]s is dead: `canaryq jobs show %[1]s --queue %[2]s` has its errors", id, status.Queue)
	case status.State != jobs.Done:
		return fmt.Errorf("job %s was cancelled. %s", id, status.Note)
	case status.Note != "":
		fmt.Fprintf(cmd.ErrOrStderr(), "Job %s is done. %s\n", id, status.Note)
	}
	return nil
}
