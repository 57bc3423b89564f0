package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/spf13/cobra"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

// printJSON also escapes the characters that JSON allows raw and a terminal acts on.
func printJSON[T any](w io.Writer, value T) error {
	var encoded, out strings.Builder
	encoder := json.NewEncoder(&encoded)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return err
	}
	for _, r := range encoded.String() {
		if unicode.IsGraphic(r) || r == '\n' {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, out.String())
	return err
}

// printTable aligns rows of cells, made printable.
func printTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(xslices.Map(row, text.Printable), "\t"))
	}
	return table.Flush()
}

// printResult prints the value as JSON, or else what is said of it.
func printResult[T any](cmd *cobra.Command, asJSON bool, value T, said string) error {
	if asJSON {
		return printJSON(cmd.OutOrStdout(), value)
	}
	_, err := fmt.Fprintln(cmd.OutOrStdout(), text.Printable(said))
	return err
}

// printList prints the items as JSON, or else their rows, or what is said of none.
func printList[T any](cmd *cobra.Command, asJSON bool, items []T, rows [][]string, none string) error {
	if asJSON || len(items) == 0 {
		return printResult(cmd, asJSON, append([]T{}, items...), none) // As JSON, no items are [] and not null.
	}
	return printTable(cmd.OutOrStdout(), rows)
}

func timestamp(t *time.Time) string {
	if t == nil || t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
