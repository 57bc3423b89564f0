package main

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

// onBudgets is [printing] in a migrated database. A budget belongs to no queue.
func onBudgets(command *cobra.Command, run func(*call) (output, error)) *cobra.Command {
	return printing(command, func(c *call) (output, error) {
		for _, name := range c.args {
			if err := jobctx.CheckName("budget", name); err != nil {
				return output{}, usagef("%w", err)
			}
		}
		if _, err := c.database(c.ctx); err != nil {
			return output{}, err
		}
		return run(c)
	})
}

func setBudgetCommand() *cobra.Command {
	command := &cobra.Command{
		Use: "set NAME --rate N/UNIT", Short: "Make a budget, which is then full, or change its rate", Args: cobra.ExactArgs(1),
		Example: "  canaryq budget set tokens --rate 200000/m",
	}
	typed := command.Flags().String("rate", "", "the units that it holds, and gains in that time, as `N/UNIT` with s, m, h or d")
	var rate jobs.Rate
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		if *typed == "" {
			return usagef("a budget needs --rate, such as 200000/m")
		}
		if rate, err = jobs.ParseRate(*typed); err != nil {
			return usagef("the rate %.40q is not a whole number of units, from 1 to %d, for each s, m, h or d, such as 200000/m",
				*typed, jobs.MaxLimit)
		}
		return nil
	}
	return onBudgets(command, func(c *call) (output, error) {
		budget, err := queues.SetBudget(c.ctx, c.db, c.args[0], rate)
		return said(budget, fmt.Sprintf("Budget %q has a rate of %s, and %s available.",
			budget.Name, budget.Rate, text.Count(budget.Available, "unit"))), err
	})
}

func listBudgetsCommand() *cobra.Command {
	return onBudgets(&cobra.Command{
		Use: "list", Short: "List the budgets, with the units that each has now and the runs that wait for it", Args: cobra.NoArgs,
		Example: "  canaryq budget list",
	}, func(c *call) (output, error) {
		budgets, err := queues.Budgets(c.ctx, c.db)
		rows := [][]string{{"NAME", "RATE", "AVAILABLE", "WAITERS", "UNITS WANTED"}}
		for _, b := range budgets {
			rows = append(rows, []string{b.Name, b.Rate.String(), strconv.Itoa(b.Available), strconv.Itoa(b.Waiters), strconv.Itoa(b.Wanted)})
		}
		return listed(budgets, rows, "There are no budgets."), err
	})
}

func removeBudgetCommand() *cobra.Command {
	return onBudgets(&cobra.Command{
		Use: "remove NAME", Short: "Remove a budget", Args: cobra.ExactArgs(1),
		Long:    "Remove a budget. The runs that wait for it go on, and a step that takes from it afterwards fails for good.",
		Example: "  canaryq budget remove tokens",
	}, func(c *call) (output, error) {
		budget, err := queues.RemoveBudget(c.ctx, c.db, c.args[0])
		words := fmt.Sprintf("Removed budget %q.", budget.Name)
		if budget.Waiters > 0 {
			words += " That ends " + text.Count(budget.Waiters, "wait") + " for it."
		}
		return said(budget, words), err
	})
}
