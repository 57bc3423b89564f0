package config

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/BurntSushi/toml"
)

// A File is the TOML file that CANARYQ_CONFIG names. The zero value is no file.
type File struct {
	Path string
	// Tables are its queues and kinds, and Entries its settings, in the file's order.
	Tables  []Table
	Entries []Entry

	meta toml.MetaData
	root map[string]toml.Primitive
}

// A Table is a queue, or a kind within one. The zero value is the top of the file.
type Table struct {
	Queue, Kind string
	Key         toml.Key
}

// An Entry is one setting of a [File].
type Entry struct {
	Table

	// Name is that of the variable, less any _FILE.
	Name     string
	fromFile bool
	value    any
}

// lists are the settings that may be written as arrays.
var lists = []string{prefix + "QUEUE", prefix + "ALERT_EMAIL_TO", prefix + "ESCALATION"}

// quotedText is how the parser's errors quote the file, which may hold secrets.
var quotedText = regexp.MustCompile(`"(\\.|[^"\\]){3,}"`)

// ReadFile reads a file's structure. It does not know which settings exist.
func ReadFile(path string) (File, error) {
	f := File{Path: path}
	if path == "" {
		return f, nil
	}
	text, err := readText(path)
	if err != nil {
		return f, fmt.Errorf("cannot read CANARYQ_CONFIG, %s: %w", path, err)
	}
	if strings.TrimSpace(text) == "" { // Most likely a failed copy, which would leave its queues unserved.
		return f, fmt.Errorf("CANARYQ_CONFIG names %s, which is empty", path)
	}
	if f.meta, err = toml.Decode(text, &f.root); err != nil {
		failure, _ := errors.AsType[toml.ParseError](err)
		return f, fmt.Errorf(`%s, line %d: this is not TOML (%s); write one key = value on a line, with text and durations in quotes, such as "30s"`,
			path, failure.Position.Line, quotedText.ReplaceAllString(failure.Message, "other text"))
	}
	var values map[string]any
	if _, err = toml.Decode(text, &values); err != nil {
		return f, err
	}
	seen := map[[3]string]bool{}
	for _, key := range f.meta.Keys() {
		var value any = values
		for _, part := range key {
			table, _ := value.(map[string]any)
			value = table[part]
		}
		entry, err := f.add(key, value)
		id := [3]string{entry.Queue, entry.Kind, entry.Name}
		if err == nil && entry.Name != "" && seen[id] {
			err = fmt.Errorf("%s is set twice in this table", KeyOf(entry.Name))
		}
		if err != nil {
			return f, f.At(key, err)
		}
		seen[id] = true
	}
	return f, nil
}

// add files a key under the table that it is in.
func (f *File) add(key toml.Key, value any) (Entry, error) {
	entry, rest := Entry{Table: Table{Key: key}}, key
	for _, level := range []struct {
		word string
		name *string
	}{{"queues", &entry.Queue}, {"kinds", &entry.Kind}} {
		if len(rest) == 0 || !strings.EqualFold(rest[0], level.word) {
			break
		}
		if rest = rest[1:]; len(rest) > 0 {
			if *level.name, rest = strings.TrimSpace(rest[0]), rest[1:]; *level.name == "" {
				return entry, fmt.Errorf("%s has an empty name", key)
			}
		}
	}
	if _, isTable := value.(map[string]any); isTable != (len(rest) == 0) || len(rest) > 1 {
		return entry, fmt.Errorf(`unknown key %s: the tables are [queues.NAME] and [queues.NAME.kinds.KIND], and a name with a dot goes in quotes, as in [queues."mail.eu"]`, key)
	}
	if last := len(f.Tables) - 1; entry.Queue != "" && (last < 0 || f.Tables[last].Queue != entry.Queue || f.Tables[last].Kind != entry.Kind) {
		f.Tables = append(f.Tables, entry.Table)
	}
	if len(rest) == 1 {
		name := strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(rest[0]), "-", "_")), prefix)
		entry.Name, entry.fromFile = strings.CutSuffix(prefix+name, fileSuffix)
		entry.value = value
		f.Entries = append(f.Entries, entry)
	}
	return entry, nil
}

// KeyOf returns a variable's key in the file.
func KeyOf(name string) string { return strings.ToLower(strings.TrimPrefix(name, prefix)) }

// Value returns an entry's value as it would be typed in the environment.
func (f File) Value(e Entry) (string, error) {
	key := e.Key[len(e.Key)-1]
	items, isList := e.value.([]any)
	if !isList || !slices.Contains(lists, e.Name) {
		items = []any{e.value}
	}
	var texts []string
	for _, item := range items {
		switch item := item.(type) {
		case string:
			texts = append(texts, strings.TrimSpace(item))
		case int64:
			texts = append(texts, strconv.FormatInt(item, 10))
		default:
			return "", f.At(e.Key, fmt.Errorf("%s takes text in quotes or a whole number", key))
		}
	}
	value := strings.Join(texts, ",")
	if !e.fromFile || value == "" {
		return value, nil
	}
	if !filepath.IsAbs(value) {
		value = filepath.Join(filepath.Dir(f.Path), value)
	}
	value, err := ReadSecret(key, value)
	return value, f.At(e.Key, err)
}

// At adds the file's name and a key's line to an error, if there is one.
func (f File) At(key toml.Key, err error) error {
	if err == nil {
		return nil
	}
	// The library tells a key's line only in an error about its value.
	value := f.root[key[0]]
	for _, part := range key[1:] {
		var table map[string]toml.Primitive
		_ = f.meta.PrimitiveDecode(value, &table)
		if inner, found := table[part]; found { // In an array of tables, the array's line has to do.
			value = inner
		}
	}
	failure, _ := errors.AsType[toml.ParseError](f.meta.PrimitiveDecode(value, new(undecodable)))
	return fmt.Errorf("%s, line %d: %w", f.Path, failure.Position.Line, err)
}

type undecodable struct{}

func (*undecodable) UnmarshalTOML(any) error { return errors.ErrUnsupported }
