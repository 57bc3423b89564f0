package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/jobs"
)

func limitCommand() *cobra.Command {
	command := &cobra.Command{Use: "limit", Short: "Bound how many jobs run or start, over all workers"}
	command.AddCommand(setLimitCommand(), listLimitsCommand(), removeLimitCommand())
	return command
}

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
	var asJSON bool
	scopeFlags(command, &limit)
	command.Flags().IntVar(&limit.Concurrency, "concurrency", 0, "the most jobs that run at once")
	rate := command.Flags().String("rate", "", "the most jobs that start, as `N/UNIT` with s, m or h; they are spread over that time")
	command.Flags().BoolVar(&limit.Ordered, "ordered", false, "run each group's jobs one at a time, in the order of their enqueueing")
	jsonFlag(command, &asJSON)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		if cmd.Flags().Changed("concurrency") && (limit.Concurrency < 1 || limit.Concurrency > jobs.MaxLimit) {
			return usagef("--concurrency must be 1 to %d; to run no jobs, use `canaryq pause`", jobs.MaxLimit)
		}
		if cmd.Flags().Changed("rate") {
			if err := limit.Rate.UnmarshalText([]byte(*rate)); err != nil {
				return usagef("--rate: %w", err)
			}
		}
		if limit.Bounds() == "" {
			return usagef("a limit needs --concurrency, --rate or --ordered")
		}
		return withQueue(cmd.Context(), func(db *store.DB, queue string) error {
			limit.Queue = queue
			stored, err := queues.SetLimit(cmd.Context(), db, limit)
			if _, refused := errors.AsType[queues.LimitError](err); refused {
				return usageError{err}
			}
			if err != nil {
				return err
			}
			if settings, err := queues.Read(cmd.Context(), db, queue); err == nil { // The limit is stored either way.
				warnIfIneffective(cmd.ErrOrStderr(), settings, stored)
			}
			return printResult(cmd, asJSON, stored, fmt.Sprintf("The limit for %s is %s.", stored.Scope(), stored.Bounds()))
		})
	}
	return command
}

// warnIfIneffective says why a limit may have no effect.
func warnIfIneffective(w io.Writer, settings queues.Settings, limit jobs.Limit) {
	if limit.Kind != "" && !settings.Handled().Admits(limit.Kind) {
		fmt.Fprintf(w, "No live worker of this queue handles kind %q: is it mistyped?\n", limit.Kind)
	}
}

func listLimitsCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "list", Short: "List the queue's limits", Args: cobra.NoArgs, Example: "  canaryq limit list --queue agents",
	}
	var asJSON bool
	jsonFlag(command, &asJSON)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		return withQueue(cmd.Context(), func(db *store.DB, queue string) error {
			limits, err := queues.Limits(cmd.Context(), db, queue)
			if err != nil {
				return err
			}
			rows := [][]string{{"KIND", "FOR", "CONCURRENCY", "RATE", "ORDERED"}}
			for _, limit := range limits {
				counted, concurrency, ordered := "the queue", "-", "no"
				if limit.PerGroup {
					counted = "each group"
				}
				if limit.Ordered {
					concurrency, ordered = "1", "yes"
				} else if limit.Concurrency > 0 {
					concurrency = strconv.Itoa(limit.Concurrency)
				}
				rows = append(rows, []string{cmp.Or(limit.Kind, "(all)"), counted, concurrency, cmp.Or(limit.Rate.String(), "-"), ordered})
			}
			return printList(cmd, asJSON, limits, rows, "Queue "+queue+" has no limits.")
		})
	}
	return command
}

func removeLimitCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "remove", Short: "Remove a limit, or one of its bounds", Args: cobra.NoArgs,
		Example: "  canaryq limit remove --kind ask_model\n" +
			"  canaryq limit remove --per-group --rate    # keeps the concurrency\n  canaryq limit remove --all",
	}
	var which jobs.Limit
	var asJSON bool
	scopeFlags(command, &which)
	concurrency := command.Flags().Bool("concurrency", false, "remove only the concurrency")
	rate := command.Flags().Bool("rate", false, "remove only the rate")
	command.Flags().BoolVar(&which.Ordered, "ordered", false, "remove only the order")
	all := command.Flags().Bool("all", false, "remove every limit of the queue")
	jsonFlag(command, &asJSON)
	command.RunE = func(cmd *cobra.Command, _ []string) error {
		if *concurrency { // RemoveLimit goes by which bounds are set, whatever their values.
			which.Concurrency = 1
		}
		if *rate {
			which.Rate = jobs.Rate{Jobs: 1, Per: time.Second}
		}
		if *all && which != (jobs.Limit{}) {
			return usagef("--all removes every limit, so it takes no flag that names one")
		}
		return withQueue(cmd.Context(), func(db *store.DB, queue string) (err error) {
			which.Queue = queue
			named := []jobs.Limit{which}
			if *all {
				if named, err = queues.Limits(cmd.Context(), db, queue); err != nil {
					return err
				}
			}
			removed := []jobs.Limit{}
			said := []string{}
			for _, limit := range named {
				gone, found, err := queues.RemoveLimit(cmd.Context(), db, limit)
				switch {
				case err != nil:
					return err
				case found:
					removed = append(removed, gone)
					said = append(said, fmt.Sprintf("Removed the limit for %s: %s.", gone.Scope(), gone.Bounds()))
				case !*all:
					return fmt.Errorf("there is no such limit for %s: "+
						"`canaryq limit list` shows the limits, and --kind and --per-group name one", which.Scope())
				}
			}
			return printResult(cmd, asJSON, removed, cmp.Or(strings.Join(said, " "), "Queue "+queue+" has no limits."))
		})
	}
	return command
}
