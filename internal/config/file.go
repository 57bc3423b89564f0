package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"
)

// A File is the TOML file that CANARYQ_CONFIG names. The zero value is no file.
type File struct {
	// Entries are its tables and settings, in order.
	Entries []Entry

	path string
	meta toml.MetaData
	root toml.Primitive
}

// An Entry is a setting or a table. Queue and Kind are empty at the top of the file.
type Entry struct {
	Key         toml.Key
	Queue, Kind string
	Name        string // That of the variable, less any _FILE. A table has none.
	fromFile    bool
}

// lists are the settings that may be written as arrays.
var lists = []string{prefix + "QUEUE", prefix + "ALERT_EMAIL_TO", prefix + "ESCALATION"}

// quotedText is how the parser's errors quote the file, which may hold secrets.
var quotedText = regexp.MustCompile(`"(\\.|[^"\\]){3,}"`)

// Open reads the structure of the file, if there is one. It does not know which settings exist.
func Open() (File, error) {
	f := File{path: strings.TrimSpace(os.Getenv(prefix + "CONFIG"))}
	if f.path == "" {
		return f, nil
	}
	text, err := readText(f.path)
	if err != nil {
		return f, fmt.Errorf("cannot read CANARYQ_CONFIG, %s: %w", f.path, err)
	}
	if strings.TrimSpace(text) == "" { // Most likely a failed copy, which would leave its queues unserved.
		return f, fmt.Errorf("CANARYQ_CONFIG names %s, which is empty", f.path)
	}
	f.meta, err = toml.Decode(text, &f.root)
	if err != nil {
		failure, _ := errors.AsType[toml.ParseError](err)
		return f, fmt.Errorf(`%s, line %d: this is not TOML (%s); `+
			`write one key = value on a line, with text and durations in quotes, such as "30s"`,
			f.path, failure.Position.Line, quotedText.ReplaceAllString(failure.Message, "other text"))
	}
	for _, key := range f.meta.Keys() {
		if err := f.add(key); err != nil {
			return f, f.At(key, err)
		}
	}
	return f, nil
}

func (f *File) add(key toml.Key) error {
	entry := Entry{Key: key}
	rest := key
	for level, name := range []*string{&entry.Queue, &entry.Kind} {
		if len(rest) == 0 || !strings.EqualFold(rest[0], []string{"queues", "kinds"}[level]) {
			break
		}
		if len(rest) > 1 {
			*name = strings.TrimSpace(rest[1])
			if *name == "" {
				return fmt.Errorf("%s has an empty name", key)
			}
		}
		rest = rest[min(2, len(rest)):]
	}
	isTable := f.meta.Type(key...) == "Hash"
	if isTable != (len(rest) == 0) || len(rest) > 1 {
		return fmt.Errorf(`unknown key %s: the tables are [queues.NAME] and [queues.NAME.kinds.KIND], `+
			`and a name with a dot goes in quotes, as in [queues."mail.eu"]`, key)
	}
	if !isTable {
		name := strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(rest[0]), "-", "_")), prefix)
		entry.Name, entry.fromFile = strings.CutSuffix(prefix+name, fileSuffix)
		if _, twice := f.find(entry.Queue, entry.Kind, entry.Name); twice {
			return fmt.Errorf("%s is set twice in this table", KeyOf(entry.Name))
		}
	}
	f.Entries = append(f.Entries, entry)
	return nil
}

func (f File) find(queue, kind, name string) (Entry, bool) {
	for _, e := range f.Entries {
		if e.Name == name && e.Queue == queue && e.Kind == kind {
			return e, true
		}
	}
	return Entry{}, false
}

// lookup returns a setting from the environment, or else from the top of the file.
func (f File) lookup(name string) (string, error) {
	value, err := Variable(name)
	entry, found := f.find("", "", name)
	if value != "" || err != nil || !found {
		return value, err
	}
	value, err = f.Value(entry)
	return value, f.At(entry.Key, err)
}

// KeyOf returns a variable's key in the file.
func KeyOf(name string) string { return strings.ToLower(strings.TrimPrefix(name, prefix)) }

// Value returns an entry's value as it would be typed in the environment.
func (f File) Value(e Entry) (string, error) {
	key := e.Key[len(e.Key)-1]
	var decoded any
	if err := f.meta.PrimitiveDecode(f.primitive(e.Key), &decoded); err != nil {
		return "", err
	}
	items, isList := decoded.([]any)
	if !isList || !slices.Contains(lists, e.Name) {
		items = []any{decoded}
	}
	var texts []string
	for _, item := range items {
		switch item.(type) {
		case string, int64:
			texts = append(texts, strings.TrimSpace(fmt.Sprint(item)))
		default:
			return "", fmt.Errorf("%s takes text in quotes or a whole number", key)
		}
	}
	value := strings.Join(texts, ",")
	if !e.fromFile || value == "" {
		return value, nil
	}
	if !filepath.IsAbs(value) {
		value = filepath.Join(filepath.Dir(f.path), value)
	}
	return readSecret(key, value)
}

// primitive returns a key's undecoded value. In an array of tables, it returns the array.
func (f File) primitive(key toml.Key) toml.Primitive {
	value := f.root
	for _, part := range key {
		var table map[string]toml.Primitive
		_ = f.meta.PrimitiveDecode(value, &table)
		if inner, found := table[part]; found {
			value = inner
		}
	}
	return value
}

// At adds the file's name and a key's line to an error, if there is one.
func (f File) At(key toml.Key, err error) error {
	if err == nil {
		return nil
	}
	// The library tells a key's line only in an error about its value.
	failure, _ := errors.AsType[toml.ParseError](f.meta.PrimitiveDecode(f.primitive(key), new(undecodable)))
	return fmt.Errorf("%s, line %d: %w", f.path, failure.Position.Line, err)
}

type undecodable struct{}

func (*undecodable) UnmarshalTOML(any) error { return errors.ErrUnsupported }
