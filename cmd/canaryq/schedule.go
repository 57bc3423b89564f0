package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/cron"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
)

// cronFlags adds --cron and --zone, and returns a function that reads them.
func cronFlags(command *cobra.Command) func() (cron.Schedule, error) {
	expression := command.Flags().String("cron", "", "five cron fields, or @hourly, @daily, '@every 30s' and the like")
	zone := command.Flags().String("zone", "UTC", "the time zone of the cron expression")
	return func() (cron.Schedule, error) {
		if strings.TrimSpace(*expression) == "" {
			return cron.Schedule{}, usagef("a schedule needs --cron, such as --cron '0 9 * * mon-fri'")
		}
		return cron.Parse(*expression, *zone)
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
	var times cron.Schedule
	columns := map[string]string{}
	readTimes := cronFlags(command)
	jobFlags(command, &request, true)
	command.Flags().Func("column", "`NAME=VALUE` for another column of an adopted table; may be repeated", func(typed string) error {
		column, value, ok := strings.Cut(typed, "=")
		if !ok {
			return usagef("--column takes NAME=VALUE, such as tenant_id=7")
		}
		columns[strings.TrimSpace(column)] = value
		return nil
	})
	command.PreRunE = func(cmd *cobra.Command, args []string) (err error) {
		if !scheduleName.MatchString(strings.TrimSpace(args[0])) {
			return usagef("a schedule needs a NAME of 1 to 60 letters, digits, dots, dashes and underscores")
		}
		if times, err = readTimes(); err != nil {
			return err
		}
		return readJob(cmd, args[1:], &request)
	}
	return onQueue(command, func(c *call) (output, error) {
		request.Queue = c.queue
		saved, updated, err := queues.SaveSchedule(c.ctx, c.db, c.args[0], times, request, columns)
		format := "Added schedule %s. Its first tick is at %s."
		if updated {
			format = "Updated schedule %s. Its next tick is at %s."
		}
		return said(saved, fmt.Sprintf(format, saved.Name, timestamp(&saved.Next))), err
	})
}

func listSchedulesCommand() *cobra.Command {
	return onQueue(&cobra.Command{
		Use: "list", Short: "List the queue's recurring jobs", Example: "  canaryq schedule list --json", Args: cobra.NoArgs,
	}, func(c *call) (output, error) {
		schedules, err := queues.Schedules(c.ctx, c.db, c.queue)
		rows := [][]string{{"NAME", "KIND", "CRON", "ZONE", "NEXT"}}
		for _, s := range schedules {
			rows = append(rows, []string{s.Name, s.Kind, s.Cron, s.Zone, timestamp(&s.Next)})
		}
		return listed(schedules, rows, "No schedules."), err
	})
}

func runScheduleCommand() *cobra.Command {
	return onQueue(&cobra.Command{
		Use: "run NAME", Short: "Enqueue a recurring job now; its next tick stays as it is",
		Example: "  canaryq schedule run digest", Args: cobra.ExactArgs(1),
	}, func(c *call) (output, error) {
		added, err := queues.RunSchedule(c.ctx, c.db, c.queue, c.args[0])
		words := "Enqueued a job of schedule "
		if added == 0 {
			words = "Enqueued nothing: an unfinished job has the key of schedule "
		}
		return said(map[string]int{"enqueued": added}, words+c.args[0]+"."), err
	})
}

func removeScheduleCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "remove NAME", Short: "Remove a recurring job; those already enqueued stay",
		Example: "  canaryq schedule remove digest", Args: cobra.ExactArgs(1),
	}
	return onQueue(command, func(c *call) (output, error) {
		name := c.args[0]
		return said(map[string]string{"removed": name}, "Removed schedule "+name+"."), queues.DeleteSchedule(c.ctx, c.db, c.queue, name)
	})
}
