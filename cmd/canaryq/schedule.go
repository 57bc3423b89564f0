package main

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/starter"
)

func scheduleCommand() *cobra.Command {
	command := &cobra.Command{Use: "schedule", Short: "Manage recurring jobs"}
	command.AddCommand(addScheduleCommand(), listSchedulesCommand(), removeScheduleCommand())
	return command
}

func withSchedules(ctx context.Context, do func(db *store.DB, controls *starter.Queue, queue string) error) error {
	return withQueue(ctx, func(db *store.DB, queue string) error {
		return withControls(ctx, func(controls *starter.Queue) error { return do(db, controls, queue) })
	})
}

var scheduleName = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,60}$`)

func addScheduleCommand() *cobra.Command {
	var schedule queues.Schedule
	var request jobs.Request
	command := &cobra.Command{
		Use: "add NAME KIND [PAYLOAD] --cron EXPRESSION", Short: "Enqueue a job at each tick of a cron expression", Args: cobra.RangeArgs(2, 3),
		Example: `  canaryq schedule add digest email '{"list": "daily"}' --cron '0 9 * * mon-fri' --zone Europe/Berlin` + "\n" +
			"  canaryq schedule add poll refresh --cron '@every 30s' --unique-key poll",
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			schedule.Name, schedule.Zone = strings.TrimSpace(args[0]), strings.TrimSpace(schedule.Zone)
			schedule.Cron = strings.ToLower(strings.Join(strings.Fields(schedule.Cron), " "))
			if !scheduleName.MatchString(schedule.Name) || schedule.Cron == "" {
				return usagef("a schedule needs --cron, and a NAME of 1 to 60 letters, digits, dots, dashes and underscores")
			}
			if err := readJob(cmd, args[1:], &request); err != nil {
				return usageError{err}
			}
			return withSchedules(ctx, func(db *store.DB, controls *starter.Queue, queue string) (err error) {
				if schedule.Zone, err = survey.Zone(ctx, db, schedule.Zone); err != nil {
					return fmt.Errorf("--zone: %w", err)
				}
				request.Queue = queue
				var next time.Time
				err = queues.SaveSchedule(ctx, db, schedule, request, func() (err error) {
					next, err = controls.CreateSchedule(ctx, schedule.Name, schedule.Cron, schedule.Zone)
					return err
				})
				if err == nil {
					fmt.Fprintf(cmd.OutOrStdout(), "Added schedule %s. Its first tick is at %s.\n", schedule.Name, timestamp(&next))
				}
				return err
			})
		},
	}
	command.Flags().StringVar(&schedule.Cron, "cron", "", "five cron fields, or @hourly, @daily, '@every 30s' and the like")
	command.Flags().StringVar(&schedule.Zone, "zone", "UTC", "the time zone of the cron expression")
	jobFlags(command, &request)
	return command
}

func listSchedulesCommand() *cobra.Command {
	type listed struct {
		queues.Schedule
		Next time.Time `json:"next,omitzero"`
	}
	var asJSON bool
	command := &cobra.Command{
		Use: "list", Short: "List the queue's recurring jobs", Example: "  canaryq schedule list --json", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return withSchedules(cmd.Context(), func(db *store.DB, controls *starter.Queue, queue string) error {
				schedules, err := queues.Schedules(cmd.Context(), db, queue)
				if err != nil {
					return err
				}
				list, rows := []listed{}, [][]string{{"NAME", "KIND", "CRON", "ZONE", "NEXT"}}
				for _, s := range schedules {
					next, err := controls.NextTick(cmd.Context(), s.Name)
					if err != nil {
						return err
					}
					list = append(list, listed{s, next})
					rows = append(rows, []string{s.Name, s.Kind, s.Cron, s.Zone, cmp.Or(timestamp(&next), "never: gone from Temporal; add it again")})
				}
				return printList(cmd, asJSON, list, rows, "No schedules.")
			})
		},
	}
	jsonFlag(command, &asJSON)
	return command
}

func removeScheduleCommand() *cobra.Command {
	return &cobra.Command{
		Use: "remove NAME", Short: "Remove a recurring job; those already enqueued stay", Example: "  canaryq schedule remove digest", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			name := strings.TrimSpace(args[0])
			return withSchedules(cmd.Context(), func(db *store.DB, controls *starter.Queue, queue string) error {
				ticked, err := controls.DeleteSchedule(cmd.Context(), name)
				if err != nil {
					return err
				}
				stored, err := queues.DeleteSchedule(cmd.Context(), db, queue, name)
				if err != nil {
					return err
				}
				if !ticked && !stored {
					return fmt.Errorf("queue %s has no schedule %s: `canaryq schedule list` shows those it has", queue, name)
				}
				fmt.Fprintf(cmd.OutOrStdout(), "Removed schedule %s.\n", name)
				return nil
			})
		},
	}
}
