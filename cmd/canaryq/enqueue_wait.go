package main

import (
	"fmt"
	"os"
	"time"

	"github.com/canaryq/canaryq/jobs"
)

// quietWait is how long a wait goes on before it says what for.
const quietWait = 5 * time.Second

// waitForJob prints only the result on standard output, so that it can be piped.
func waitForJob(c *call, id string) (out output, err error) {
	defer time.AfterFunc(quietWait, func() { warn("Still waiting for job %[1]s. `canaryq why %[1]s` says what it is doing.", id) }).Stop()
	status, err := jobs.Wait(c.ctx, c.db, id)
	if err != nil {
		return out, fmt.Errorf("job %s was enqueued and goes on, but the wait for it ended: %w", id, err)
	}
	out.value = status
	if status.Result != nil && !c.asJSON {
		err = printJSON(os.Stdout, status.Result)
	}
	switch {
	case status.State == jobs.Dead:
		out.failure = fmt.Errorf("job %[1]s is dead: `canaryq jobs show %[1]s --queue %[2]s` has its errors", id, status.Queue)
	case status.State != jobs.Done:
		out.failure = fmt.Errorf("job %s was cancelled. %s", id, status.Note)
	case status.Note != "":
		out.notes = []string{"Job " + id + " is done. " + status.Note}
	}
	return out, err
}
