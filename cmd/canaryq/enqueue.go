package main

import (
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/duration"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

func enqueueCommand() *cobra.Command {
	var request jobs.Request
	var file string
	var delay time.Duration
	var asJSON, wait bool
	command := &cobra.Command{
		Use:   "enqueue KIND [PAYLOAD]",
		Short: "Add a job, or many from JSON Lines",
		Long: "Add a job and print its id. PAYLOAD is JSON, or - for standard input.\n\n" +
			"With --file, each line is a payload if KIND is given, and otherwise a whole job,\n" +
			`such as {"kind": "email", "payload": {}, "run_at": "2030-01-31T09:00:00Z"}. Its keys are` + "\n" +
			"those of canaryq.enqueue_many. A bad line enqueues nothing.",
		Example: `  canaryq enqueue email '{"to": "a@example.com"}' --delay 10m --unique-key welcome-7` + "\n" +
			"  canaryq enqueue report --after 41,42 --wait\n" +
			"  canaryq enqueue --file jobs.jsonl\n  seq 1000 | canaryq enqueue resize --file -",
		Args: cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case file == "" && len(args) == 0:
				return usagef("name the job's KIND, or pass --file")
			case file != "" && (len(args) == 2 || request.UniqueKey != "" || request.DebounceKey != ""):
				return usagef("with --file, payloads, unique keys and debounce keys come from its lines")
			}
			if err := readJob(cmd, args, &request); err != nil {
				return usageError{err}
			}
			if delay != 0 {
				request.RunAt = time.Now().Add(delay)
			}
			return withQueue(cmd.Context(), func(db *store.DB, queue string) error {
				request.Queue = queue
				if file != "" {
					return enqueueFile(cmd, db, file, request, asJSON)
				}
				return enqueueOne(cmd, db, request, wait, asJSON)
			})
		},
	}
	jobFlags(command, &request, false)
	command.Flags().StringVarP(&file, "file", "f", "", "a file of JSON Lines, or - for standard input")
	command.Flags().Var((*duration.Flag)(&delay), "delay", "how long to wait before running")
	command.Flags().BoolVar(&wait, "wait", false, "wait for the job and print its result; exit 1 unless it ends done")
	refuseEmpty(command.Flags(), "file")
	command.MarkFlagsMutuallyExclusive("run-at", "delay")
	command.MarkFlagsMutuallyExclusive("file", "wait")
	jsonFlag(command, &asJSON)
	return command
}

func enqueueOne(cmd *cobra.Command, db *store.DB, request jobs.Request, wait, asJSON bool) error {
	var id string
	err := db.Tx(cmd.Context(), func(tx pgx.Tx) (err error) {
		id, err = jobs.Enqueue(cmd.Context(), tx, request)
		return err
	})
	if err != nil {
		return enqueueError(err)
	}
	if wait {
		return waitForJob(cmd, db, id, asJSON)
	}
	return printResult(cmd, asJSON, map[string]string{"id": id}, id)
}

// enqueueError makes a refused option a wrong call. A refusal that names a table
// is about what is stored, such as the queue's mapping, and so is a failure.
func enqueueError(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	switch {
	case !ok || store.StateOf(err) != store.InvalidParameterValue:
		return err
	case refusal.TableName == "":
		return usagef("%s", refusal.Message)
	}
	return errors.New(refusal.Message)
}
