package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
)

// scopeFlags adds the flags that say which limit is meant.
func scopeFlags(command *cobra.Command, limit *jobs.Limit) {
	command.Flags().StringVar(&limit.Kind, "kind", "", "the limit is for jobs of this kind only")
	command.Flags().BoolVar(&limit.PerGroup, "per-group", false, "each group has the limit to itself")
	refuseEmpty(command.Flags(), "kind")
}

func setLimitCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "set", Short: "Set a limit; bounds that are left out stay as they were", Args: cobra.NoArgs,
		Example: "  canaryq limit set --kind ask_model --rate 60/m\n" +
			"  canaryq limit set --per-group --concurrency 5\n  canaryq limit set --ordered",
	}
	var limit jobs.Limit
	scopeFlags(command, &limit)
	flags := command.Flags()
	flags.IntVar(&limit.Concurrency, "concurrency", 0, "the most jobs that run at once")
	flags.TextVar(&limit.Rate, "rate", jobs.Rate{}, "the most jobs that start, as `N/UNIT` with s, m or h; they are spread over that time")
	flags.BoolVar(&limit.Ordered, "ordered", false, "run each group's jobs one at a time, in the order of their enqueueing")
	command.PreRunE = func(*cobra.Command, []string) error {
		if flags.Changed("concurrency") && (limit.Concurrency < 1 || limit.Concurrency > jobs.MaxLimit) {
			return usagef("--concurrency must be 1 to %d; to run no jobs, use `canaryq pause`", jobs.MaxLimit)
		}
		if limit.Bounds() == "" {
			return usagef("a limit needs --concurrency, --rate or --ordered")
		}
		return nil
	}
	return onQueue(command, func(c *call) (output, error) {
		limit.Queue = c.queue
		stored, err := queues.SetLimit(c.ctx, c.db, limit)
		out := said(stored, fmt.Sprintf("The limit for %s is %s.", stored.Scope(), stored.Bounds()))
		settings, unread := queues.Read(c.ctx, c.db, c.queue) // The limit is stored either way.
		if unread == nil && stored.Kind != "" && !settings.Handled().Admits(stored.Kind) {
			out.notes = []string{fmt.Sprintf("No live worker of this queue handles kind %q: is it mistyped?", stored.Kind)}
		}
		return out, err
	})
}

func listLimitsCommand() *cobra.Command {
	return onQueue(&cobra.Command{
		Use: "list", Short: "List the queue's limits", Args: cobra.NoArgs, Example: "  canaryq limit list --queue agents",
	}, func(c *call) (output, error) {
		limits, err := queues.Limits(c.ctx, c.db, c.queue)
		rows := [][]string{{"FOR", "LIMIT"}}
		for _, limit := range limits {
			rows = append(rows, []string{limit.Scope(), limit.Bounds()})
		}
		return listed(limits, rows, "Queue "+c.queue+" has no limits."), err
	})
}

func removeLimitCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "remove", Short: "Remove a limit, or one of its bounds", Args: cobra.NoArgs,
		Example: "  canaryq limit remove --kind ask_model\n" +
			"  canaryq limit remove --per-group --rate    # keeps the concurrency\n  canaryq limit remove --all",
	}
	var scope jobs.Limit
	var only queues.Bounds
	scopeFlags(command, &scope)
	flags := command.Flags()
	flags.BoolVar(&only.Concurrency, "concurrency", false, "remove only the concurrency")
	flags.BoolVar(&only.Rate, "rate", false, "remove only the rate")
	flags.BoolVar(&only.Ordered, "ordered", false, "remove only the order")
	all := flags.Bool("all", false, "remove every limit of the queue")
	command.PreRunE = func(*cobra.Command, []string) error {
		if *all && (scope != jobs.Limit{} || only != queues.Bounds{}) {
			return usagef("--all removes every limit, so it takes no flag that names one")
		}
		return nil
	}
	return onQueue(command, func(c *call) (out output, err error) {
		scope.Queue = c.queue
		scope.Ordered = only.Ordered
		named := []jobs.Limit{scope}
		if *all {
			named, err = queues.Limits(c.ctx, c.db, c.queue)
		}
		removed := []jobs.Limit{}
		var words []string
		for _, limit := range named {
			gone, err := queues.RemoveLimit(c.ctx, c.db, limit, only)
			if err != nil {
				return out, err
			}
			removed = append(removed, gone)
			words = append(words, fmt.Sprintf("Removed the limit for %s: %s.", gone.Scope(), gone.Bounds()))
		}
		return said(removed, cmp.Or(strings.Join(words, " "), "Queue "+c.queue+" has no limits.")), err
	})
}
