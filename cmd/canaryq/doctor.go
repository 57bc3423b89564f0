package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/catalog"
)

func doctorCommand() *cobra.Command {
	var request catalog.Request
	var strict, asSQL bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Audit whether each role can reach the jobs that it needs, and print the fix",
		Long: "Audit the roles that use a job table: policies, grants, views, partitions, triggers and rules.\n" +
			"A role's grants say what it is for, and the fix offers it no more than that needs.\n" +
			"It also reports a stored mapping that adopt would not make now, for which it reads the rows. It changes nothing.\n" +
			"With --table or --all it needs nothing installed, and never Temporal.\n" +
			"It exits 1 on an error, and with --strict on a warning too.",
		Example: "  canaryq doctor                                  # every role, on the configured queue\n" +
			"  canaryq doctor --table jobs --role worker\n" +
			"  canaryq doctor --table jobs --role worker --sql > fix.sql",
		Args: cobra.NoArgs,
	}
	printing(command, func(c *call) (output, error) {
		db, settings, err := openDatabase(c.ctx)
		if err != nil {
			return output{}, err
		}
		defer db.Close()
		checkup, err := operate.Audit(c.ctx, db, settings.Queues, request)
		lines := describeCheckup(checkup)
		if asSQL {
			lines = strings.Split(strings.TrimSpace(checkup.Script()), "\n")
		}
		out := said(struct {
			Healthy bool `json:"healthy"`
			doctor.Checkup
		}{!checkup.Fails(strict), checkup}, lines...)
		if checkup.Fails(strict) {
			out.failure = errReported
		}
		return out, err
	})
	flags := command.Flags()
	flags.StringVar(&request.Table, "table", "", "the table or view to audit (default: the configured queue's)")
	flags.StringVar(&request.Role, "role", "",
		"the role to audit (default: each that uses the queue's table or, for another table, the connection's)")
	flags.BoolVar(&request.All, "all", false, "audit every table with row-level security that the role can use")
	flags.BoolVar(&strict, "strict", false, "exit 1 on warnings too")
	flags.BoolVar(&asSQL, "sql", false, "print only the SQL that fixes what was found; nothing is applied")
	refuseEmpty(flags, "table", "role")
	command.MarkFlagsMutuallyExclusive("table", "all")
	command.MarkFlagsMutuallyExclusive("json", "sql")
	return command
}

func describeCheckup(checkup doctor.Checkup) (lines []string) {
	section := func(heading string, reasons []string, findings []doctor.Finding) {
		if len(reasons)+len(findings) > 0 {
			lines = append(lines, heading)
		}
		for _, reason := range reasons {
			lines = append(lines, "  ok       "+reason)
		}
		for _, f := range findings {
			lines = append(lines, fmt.Sprintf("  %-8s %s", f.Severity, f.Message))
		}
	}
	for _, report := range checkup.Reports {
		section(fmt.Sprintf("Role %s on %s (%s)", report.Role, report.Table, report.Purpose), report.Reasons, report.Findings)
	}
	if len(checkup.Reports)+len(checkup.Schema) == 0 {
		lines = append(lines, "The role can use no table that has row-level security.")
	}
	section("Schema canaryq", nil, slices.Concat(checkup.Schema, checkup.Exposure))
	section("Mappings", nil, checkup.Mappings)
	section("Connection", nil, checkup.Connection)
	totals := fmt.Sprintf("Errors: %d. Warnings: %d.", checkup.Count(doctor.Error), checkup.Count(doctor.Warning))
	if checkup.Fixable() {
		totals += " Add --sql to print the fix."
	}
	return append(lines, "", totals)
}
