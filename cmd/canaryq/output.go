package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

// An output is what a command has to say.
type output struct {
	value   any        // Printed as JSON.
	rows    [][]string // Printed otherwise, in columns.
	notes   []string   // Follow on standard error.
	failure error      // Ends the command with exit code 1, after the rest is printed.
}

// said is a value, and the lines that word it.
func said(value any, lines ...string) output {
	return output{value: value, rows: xslices.Map(lines, func(line string) []string { return []string{line} })}
}

// listed is the items and their rows, or what is said of none.
func listed[T any](items []T, rows [][]string, none string) output {
	if len(items) == 0 {
		return said([]T{}, none) // As JSON, no items are [] and not null.
	}
	return output{value: items, rows: rows}
}

func (o output) print(w io.Writer, asJSON bool) (err error) {
	if asJSON && o.value != nil {
		err = printJSON(w, o.value)
	} else {
		err = printTable(w, o.rows)
	}
	for _, note := range o.notes {
		warn("%s", note)
	}
	if err != nil || o.failure == nil {
		return err
	}
	if !errors.Is(o.failure, errReported) { // Not as JSON: the output is one value.
		warn("canaryq: %s", oneLine(o.failure))
	}
	return errReported
}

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

// warn prints a line on standard error.
func warn(format string, args ...any) {
	fmt.Fprintln(os.Stderr, text.Printable(fmt.Sprintf(format, args...)))
}

func timestamp(t *time.Time) string {
	if t == nil || t.IsZero() {
		return ""
	}
	return t.UTC().Format(time.RFC3339)
}
