package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
	"github.com/spf13/pflag"

	"github.com/canaryq/canaryq/internal/adopt"
	"github.com/canaryq/canaryq/internal/operate/jobfile"
	"github.com/canaryq/canaryq/internal/text"
)

// A mapping file holds adopt's flags, with underscores for dashes. It is read
// by setting those flags, so a file is checked exactly as a command is.

// Beside the flags, a file has these.
const (
	tableKey = "table"
	queueKey = "queue"
)

// commandOnly are the flags that say what one run does, and are no part of a mapping.
var commandOnly = []string{"apply", "json", "save", "file", "trigger", "requeue-running", "scan-timeout", "help", queueKey}

const mappingFileHeader = `# How canaryq uses this table. Each key is a flag of canaryq adopt, and one
# that is left out is inferred. To store it: canaryq adopt --file FILE --apply
`

// saveMapping writes options as commented TOML.
func saveMapping(path string, o adopt.Options) error {
	var file strings.Builder
	file.WriteString(mappingFileHeader)
	var failure error
	write := func(key, comment string, value any) {
		line, err := toml.Marshal(map[string]any{strings.ReplaceAll(key, "-", "_"): value})
		failure = errors.Join(failure, err)
		fmt.Fprintf(&file, "\n# %s.\n%s", text.Capital(comment), line)
	}
	write(queueKey, "the queue that uses the table", o.Queue)
	write(tableKey, "the table or view, as SQL names it", o.Table)

	values := flagValues(o)
	flags := new(pflag.FlagSet)
	adoptFlags(flags)
	flags.VisitAll(func(flag *pflag.Flag) {
		if value, ok := values[strings.ReplaceAll(flag.Name, "-", "")]; ok && !slices.Contains(commandOnly, flag.Name) {
			_, comment := pflag.UnquoteUsage(flag)
			write(flag.Name, comment, value)
		}
	})
	if failure != nil {
		return failure
	}
	return os.WriteFile(path, []byte(file.String()), 0o666)
}

// flagValues returns the options that are set, by their flag's name without its dashes.
func flagValues(o adopt.Options) map[string]any {
	values := map[string]any{}
	for field, value := range reflect.ValueOf(o).Fields() {
		if field.IsExported() && !value.IsZero() {
			values[strings.ToLower(field.Name)] = value.Interface()
		}
	}
	for role, column := range o.Columns {
		values[strings.ReplaceAll(string(role), "-", "")] = column
	}
	return values
}

// loadMapping sets the flags from a file, and returns its table and queue. A
// flag that was given wins over the file, except that lists add up.
func loadMapping(path string, flags *pflag.FlagSet) (table, queue string, err error) {
	file, err := os.Open(path)
	if err != nil {
		return "", "", usagef("--file: %v", err)
	}
	defer file.Close()
	var values map[string]any
	if _, err := toml.NewDecoder(jobfile.Text(file)).Decode(&values); err != nil {
		return "", "", usagef("--file %s: %v", path, err)
	}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		name := strings.ReplaceAll(strings.ToLower(key), "_", "-")
		flag := flags.Lookup(name)
		switch {
		case name == tableKey:
			table, err = scalar(values[key])
		case name == queueKey:
			queue, err = scalar(values[key])
		case flag == nil || slices.Contains(commandOnly, name):
			return "", "", usagef("--file %s: unknown key %q; the keys are table, queue and the flags that describe a mapping", path, key)
		default:
			err = setFlag(flags, flag, values[key])
		}
		if err != nil {
			return "", "", usagef("--file %s: key %q: %v", path, key, err)
		}
	}
	return table, queue, nil
}

func setFlag(flags *pflag.FlagSet, flag *pflag.Flag, value any) error {
	list, isList := flag.Value.(pflag.SliceValue)
	if !isList {
		typed, err := scalar(value)
		if err != nil || flag.Changed {
			return err
		}
		return flags.Set(flag.Name, typed)
	}
	items, isArray := value.([]any)
	if !isArray {
		items = []any{value}
	}
	for _, item := range items {
		typed, err := scalar(item)
		if err != nil {
			return err
		}
		if typed == "" { // As after the flag, it adds nothing.
			continue
		}
		if err := list.Append(typed); err != nil {
			return err
		}
	}
	return nil
}

// scalar returns a TOML value as it would be typed after a flag.
func scalar(value any) (string, error) {
	switch value.(type) {
	case string, bool, int64:
		return fmt.Sprint(value), nil
	}
	return "", errors.New("it takes one string, whole number or boolean")
}
