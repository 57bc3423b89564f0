package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
)

func scheduleCommand() *cobra.Command {
	command := &cobra.Command{Use: "schedule", Short: "Manage recurring jobs"}
	command.AddCommand(
		addScheduleCommand(), listSchedulesCommand(), runScheduleCommand(), removeScheduleCommand(), previewScheduleCommand())
	return command
}

// cronFlags adds --cron and --zone, and returns a function that reads them.
func cronFlags(command *cobra.Command) func() (cron.Schedule, error) {
	expression := command.Flags().String("cron", "", "five cron fields, or @hourly, @daily, '@every 30s' and the like")
	zone := command.Flags().String("zone", "UTC", "the time zone of the cron expression")
	return func() (cron.Schedule, error) {
		if strings.TrimSpace(*expression) == "" {
			return cron.Schedule{}, usagef("a schedule needs --cron, such as --cron '0 9 * * mon-fri'")
		}
		times, err := cron.Parse(*expression, *zone)
		if err != nil {
			return times, usageError{err}
		}
		return times, nil
	}
}

var scheduleName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,60}$`)

func addScheduleCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "add NAME KIND [PAYLOAD] --cron EXPRESSION", Args: cobra.RangeArgs(2, 3),
		Short: "Enqueue a job at each tick of a cron expression; an existing NAME is updated",
		Example: `  canaryq schedule add digest email '{"list": "daily"}' --cron '0 9 * * mon-fri' --zone Europe/Berlin` + "\n" +
			"  canaryq schedule add poll refresh --cron '@every 30s' --unique-key poll",
	}
	var request jobs.Request
	var asJSON bool
	readTimes := cronFlags(command)
	jobFlags(command, &request, true)
	typedColumns := command.Flags().StringArray("column", nil, "`NAME=VALUE` for another column of an adopted table; may be repeated")
	jsonFlag(command, &asJSON)
	command.RunE = func(cmd *cobra.Command, args []string) error {
		name := strings.TrimSpace(args[0])
		if !scheduleName.MatchString(name) {
			return usagef("a schedule needs a NAME of 1 to 60 letters, digits, dots, dashes and underscores")
		}
		times, err := readTimes()
		if err != nil {
			return err
		}
		if err := readJob(cmd, args[1:], &request); err != nil {
			return usageError{err}
		}
		columns := map[string]string{}
		for _, typed := range *typedColumns {
			column, value, ok := strings.Cut(typed, "=")
			if !ok {
				return usagef("--column takes NAME=VALUE, such as tenant_id=7")
			}
			columns[strings.TrimSpace(column)] = value
		}
		return withQueue(cmd.Context(), func(db *store.DB, queue string) error {
			request.Queue = queue
			saved, updated, err := queues.SaveSchedule(cmd.Context(), db, name, times, request, columns)
			if err != nil {
				return err
			}
			saved.Next = saved.Next.UTC()
			format := "Added schedule %s. Its first tick is at %s."
			if updated {
				format = "Updated schedule %s. Its next tick is at %s."
			}
			return printResult(cmd, asJSON, saved, fmt.Sprintf(format, name, timestamp(&saved.Next)))
		})
	}
	return command
}

func listSchedulesCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "list", Short: "List the queue's recurring jobs", Example: "  canaryq schedule list --json", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withQueue(cmd.Context(), func(db *store.DB, queue string) error {
				schedules, err := queues.Schedules(cmd.Context(), db, queue)
				if err != nil {
					return err
				}
				rows := [][]string{{"NAME", "KIND", "CRON", "ZONE", "NEXT"}}
				for i, s := range schedules {
					schedules[i].Next = s.Next.UTC()
					rows = append(rows, []string{s.Name, s.Kind, s.Cron, s.Zone, timestamp(&s.Next)})
				}
				return printList(cmd, asJSON, schedules, rows, "No schedules.")
			})
		},
	}
	jsonFlag(command, &asJSON)
	return command
}

func runScheduleCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "run NAME", Short: "Enqueue a recurring job now; its next tick stays as it is",
		Example: "  canaryq schedule run digest", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.TrimSpace(args[0])
			return withQueue(cmd.Context(), func(db *store.DB, queue string) error {
				added, err := queues.RunSchedule(cmd.Context(), db, queue, name)
				if err != nil {
					return err
				}
				said := "Enqueued a job of schedule " + name + "."
				if added == 0 {
					said = "Enqueued nothing: an unfinished job has the key of schedule " + name + "."
				}
				return printResult(cmd, asJSON, map[string]int{"enqueued": added}, said)
			})
		},
	}
	jsonFlag(command, &asJSON)
	return command
}

func removeScheduleCommand() *cobra.Command {
	return &cobra.Command{
		Use: "remove NAME", Short: "Remove a recurring job; those already enqueued stay",
		Example: "  canaryq schedule remove digest", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.TrimSpace(args[0])
			return withQueue(cmd.Context(), func(db *store.DB, queue string) error {
				if err := queues.DeleteSchedule(cmd.Context(), db, queue, name); err != nil {
					return err
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Removed schedule %s.\n", name)
				return nil
			})
		},
	}
}
