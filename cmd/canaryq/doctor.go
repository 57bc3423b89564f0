package main

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store/catalog"
	"github.com/canaryq/canaryq/internal/text"
)

func doctorCommand() *cobra.Command {
	var request catalog.Request
	var strict, asJSON, asSQL bool
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Audit whether a role can see and update every job, and print the fix",
		Long: "Audit a role against a job table: policies, grants, views, partitions, triggers and rules.\n" +
			"It also reports a stored mapping that adopt would not make now, for which it reads the rows. It changes nothing.\n" +
			"With --table or --all it needs nothing installed, and never Temporal.\n" +
			"It exits 1 on an error, and with --strict on a warning too.",
		Example: "  canaryq doctor                                  # this role, on the configured queue\n" +
			"  canaryq doctor --table jobs --role worker\n" +
			"  canaryq doctor --table jobs --role worker --sql > fix.sql",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			db, settings, err := openDatabase(cmd.Context())
			if err != nil {
				return err
			}
			defer db.Close()
			checkup, err := operate.Audit(cmd.Context(), db, settings.Queues, request)
			if err != nil {
				return err
			}
			out := cmd.OutOrStdout()
			switch {
			case asJSON:
				err = printJSON(out, struct {
					Healthy bool `json:"healthy"`
					doctor.Checkup
				}{!checkup.Fails(strict), checkup})
			case asSQL:
				_, err = io.WriteString(out, checkup.Script())
			default:
				printCheckup(out, checkup)
			}
			if err == nil && checkup.Fails(strict) {
				return errReported
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&request.Table, "table", "", "the table or view to audit (default: the configured queue's)")
	flags.StringVar(&request.Role, "role", "",
		"the role to audit (default: the connection's or, for an administrator, an adopted table's worker role)")
	flags.BoolVar(&request.All, "all", false, "audit every table with row-level security that the role can use")
	flags.BoolVar(&strict, "strict", false, "exit 1 on warnings too")
	jsonFlag(command, &asJSON)
	flags.BoolVar(&asSQL, "sql", false, "print only the SQL that fixes what was found; nothing is applied")
	refuseEmpty(flags, "table", "role")
	command.MarkFlagsMutuallyExclusive("table", "all")
	command.MarkFlagsMutuallyExclusive("json", "sql")
	return command
}

func printCheckup(out io.Writer, checkup doctor.Checkup) {
	for _, report := range checkup.Reports {
		fmt.Fprintf(out, "Role %s on %s\n", text.Printable(report.Role), text.Printable(report.Table))
		for _, reason := range report.Reasons {
			fmt.Fprintf(out, "  %-8s %s\n", "ok", reason)
		}
		printFindings(out, report.Findings)
	}
	if len(checkup.Reports) == 0 {
		fmt.Fprintln(out, "The role can use no table that has row-level security.")
	}
	if len(checkup.Exposure) > 0 {
		fmt.Fprintln(out, "Schema canaryq")
		printFindings(out, checkup.Exposure)
	}
	if len(checkup.Mappings) > 0 {
		fmt.Fprintln(out, "Mappings")
		printFindings(out, checkup.Mappings)
	}
	fmt.Fprintf(out, "\nErrors: %d. Warnings: %d.", checkup.Count(doctor.Error), checkup.Count(doctor.Warning))
	if checkup.Fixable() {
		fmt.Fprint(out, " Add --sql to print the fix.")
	}
	fmt.Fprintln(out)
}

func printFindings(out io.Writer, findings []doctor.Finding) {
	for _, f := range findings {
		fmt.Fprintf(out, "  %-8s %s\n", f.Severity, f.Message)
	}
}
