package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/canaryq/canaryq/internal/jobfile"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

func enqueueCommand() *cobra.Command {
	var request jobs.Request
	var file, runAt, expiresAt string
	var delay time.Duration
	var asJSON, wait bool
	command := &cobra.Command{
		Use:   "enqueue KIND [PAYLOAD]",
		Short: "Add a job, or many from JSON Lines",
		Long: "Add a job and print its id. PAYLOAD is JSON, or - for standard input.\n\n" +
			"With --file, each line is a payload if KIND is given, and otherwise a whole job:\n" +
			`{"kind", "payload", "queue", "run_at", "priority", "max_attempts", "timeout",` + "\n" +
			`"unique_key", "debounce_key", "group_key", "after", "expires_at"}.` + "\nA bad line enqueues nothing.",
		Example: `  canaryq enqueue email '{"to": "a@example.com"}' --delay 10m --unique-key welcome-7` + "\n" +
			"  canaryq enqueue report --after 41,42 --wait\n  canaryq enqueue --file jobs.jsonl\n  seq 1000 | canaryq enqueue resize --file -",
		Args: cobra.MaximumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			switch {
			case cmd.Flags().Changed("after") && len(request.After) == 0: // An unset shell variable must not let the job run early.
				return usagef("--after is empty: give job ids or leave the flag out")
			case file == "" && len(args) == 0:
				return usagef("name the job's KIND, or pass --file")
			case file != "" && (len(args) == 2 || request.UniqueKey != "" || request.DebounceKey != ""):
				return usagef("with --file, payloads, unique keys and debounce keys come from its lines")
			}
			err := readJob(cmd, args, &request)
			if delay != 0 {
				request.RunAt = time.Now().Add(delay)
			}
			if runAt != "" && err == nil {
				request.RunAt, err = jobs.ParseTime(runAt)
			}
			if expiresAt != "" && err == nil {
				request.ExpiresAt, err = jobs.ParseTime(expiresAt)
			}
			if err != nil {
				return usageError{err}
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
	jobFlags(command, &request)
	command.Flags().StringVarP(&file, "file", "f", "", "a file of JSON Lines, or - for standard input")
	command.Flags().StringVar(&runAt, "run-at", "", "when to run, such as 2030-01-31T09:00:00Z")
	command.Flags().DurationVar(&delay, "delay", 0, "how long to wait before running")
	command.Flags().StringSliceVar(&request.After, "after", nil, "run once the jobs with these ids are done, and get their results")
	command.Flags().StringVar(&expiresAt, "expires-at", "", "cancel the job if it has not started by this time")
	command.Flags().BoolVar(&wait, "wait", false, "wait for the job and print its result; exit 1 unless it ends done")
	command.MarkFlagsMutuallyExclusive("run-at", "delay")
	command.MarkFlagsMutuallyExclusive("file", "wait")
	jsonFlag(command, &asJSON)
	return command
}

func jobFlags(command *cobra.Command, request *jobs.Request) {
	flags := command.Flags()
	flags.Int32Var(&request.Priority, "priority", 0, "higher runs first")
	flags.Int32Var(&request.MaxAttempts, "max-attempts", 0, "attempts before the job is dead (default: the worker's)")
	flags.DurationVar(&request.Timeout, "timeout", 0, "time limit of one attempt (default: the worker's)")
	flags.StringVar(&request.UniqueKey, "unique-key", "", "add nothing while an unfinished job has this key")
	flags.StringVar(&request.DebounceKey, "debounce-key", "", "replace the job that waits with this key, or run after the one that runs")
	flags.StringVar(&request.Group, "group", "", "whose job this is, such as a customer; groups take turns")
}

// readJob reads the arguments KIND and PAYLOAD.
func readJob(cmd *cobra.Command, args []string, request *jobs.Request) error {
	if cmd.Flags().Changed("max-attempts") && request.MaxAttempts < 1 {
		return usagef("--max-attempts must be at least 1")
	}
	if len(args) > 0 {
		if request.Kind = args[0]; strings.TrimSpace(request.Kind) == "" {
			return usagef("KIND is empty")
		}
	}
	if len(args) < 2 {
		return nil
	}
	var source io.Reader = strings.NewReader(args[1])
	if args[1] == "-" {
		source = cmd.InOrStdin()
	}
	typed, err := io.ReadAll(io.LimitReader(jobfile.Text(source), jobfile.MaxText+1))
	if err != nil {
		return err
	}
	if len(typed) > jobfile.MaxText {
		return jobfile.ErrTooLarge
	}
	if request.Payload, err = jobfile.Payload(typed); err != nil {
		return fmt.Errorf("PAYLOAD: %w", err)
	}
	return nil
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
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok && store.StateOf(err) == store.InvalidParameterValue {
		if err = errors.New(refusal.Message); refusal.TableName == "" {
			return usageError{err}
		}
	}
	if errors.Is(err, jobs.ErrNotAnID) {
		return usageError{err}
	}
	return err
}

func enqueueFile(cmd *cobra.Command, db *store.DB, path string, defaults jobs.Request, asJSON bool) error {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil { // The user's own file.
			return err
		}
		defer file.Close()
	}
	defer context.AfterFunc(cmd.Context(), func() { _ = file.Close() })()
	size := int64(-1)
	if info, err := file.Stat(); err == nil && info.Size() > 0 {
		size = info.Size()
	}
	bar := progressbar.NewOptions64(size, progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription("enqueueing"), progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())

	var counts jobfile.Counts
	err := db.Tx(cmd.Context(), func(tx pgx.Tx) (err error) {
		counts, err = jobfile.Enqueue(cmd.Context(), tx, io.TeeReader(file, bar), defaults)
		return err
	})
	_ = bar.Finish()
	if err != nil {
		return err
	}
	said := "Enqueued " + plural(counts.Enqueued, "job") + "."
	if counts.Duplicates > 0 {
		said += fmt.Sprintf(" Left out %d whose unique key was taken, or that replaced a job by its debounce key.", counts.Duplicates)
	}
	return printResult(cmd, asJSON, counts, said)
}
