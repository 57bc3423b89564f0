package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/duration"
	"github.com/canaryq/canaryq/internal/operate/jobfile"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

func enqueueCommand() *cobra.Command {
	var request jobs.Request
	var file string
	var delay time.Duration
	var wait bool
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
		PreRunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case file == "" && len(args) == 0:
				return usagef("name the job's KIND, or pass --file")
			case file != "" && (len(args) == 2 || request.UniqueKey != "" || request.DebounceKey != ""):
				return usagef("with --file, payloads, unique keys and debounce keys come from its lines")
			}
			return readJob(cmd, args, &request)
		},
	}
	jobFlags(command, &request, false)
	command.Flags().StringVarP(&file, "file", "f", "", "a file of JSON Lines, or - for standard input")
	command.Flags().Var((*duration.Flag)(&delay), "delay", "how long to wait before running")
	command.Flags().BoolVar(&wait, "wait", false, "wait for the job and print its result; exit 1 unless it ends done")
	refuseEmpty(command.Flags(), "file")
	command.MarkFlagsMutuallyExclusive("run-at", "delay")
	command.MarkFlagsMutuallyExclusive("file", "wait")
	return onQueue(command, func(c *call) (output, error) {
		request.Queue = c.queue
		if delay != 0 {
			request.RunAt = time.Now().Add(delay)
		}
		if file != "" {
			return enqueueFile(c, file, request)
		}
		var id string
		err := c.db.Tx(c.ctx, func(tx pgx.Tx) (err error) {
			id, err = jobs.Enqueue(c.ctx, tx, request)
			return err
		})
		if err == nil && wait {
			return waitForJob(c, id)
		}
		return said(map[string]string{"id": id}, id), store.RefusedOption(err)
	})
}

func enqueueFile(c *call, path string, defaults jobs.Request) (out output, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return out, err
		}
		defer file.Close()
	}
	defer context.AfterFunc(c.ctx, func() { _ = file.Close() })()
	var counts jobfile.Counts
	err = c.db.Tx(c.ctx, func(tx pgx.Tx) (err error) {
		counts, err = jobfile.Enqueue(c.ctx, tx, file, defaults)
		return err
	})
	words := "Enqueued " + text.Count(counts.Enqueued, "job") + "."
	if counts.Duplicates > 0 {
		words += fmt.Sprintf(" Left out %d whose unique key was taken, or that replaced a job by its debounce key.", counts.Duplicates)
	}
	return said(counts, words), err
}
