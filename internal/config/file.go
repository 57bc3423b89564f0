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

	"github.com/canaryq/canaryq/internal/secret"
)

// An Entry is a setting or a table of the TOML file that CANARYQ_CONFIG names. Queue and Kind are empty at the top.
type Entry struct {
	Key         toml.Key
	Queue, Kind string
	Name        string // That of the variable, less any _FILE. A table has none.
	Field       string // The one of Settings that has the value, unless that is blank.
	Settings    Settings
}

type file struct {
	path   string
	meta   toml.MetaData
	root   toml.Primitive
	values map[place]string
}

type place struct{ queue, kind, name string }

// lists are the settings that may be written as arrays.
var lists = []string{prefix + "QUEUE", prefix + "ALERT_ALERTMANAGER_URL", prefix + "ALERT_EMAIL_TO", prefix + "ESCALATION"}

// quotedText is how the parser's errors quote the file, which may hold secrets.
var quotedText = regexp.MustCompile(`"(\\.|[^"\\]){3,}"`)

// readFile returns the values of the file, if there is one.
func readFile(take func(Entry) error) (map[place]string, error) {
	f := file{path: strings.TrimSpace(os.Getenv(fileVariable)), values: map[place]string{}}
	if f.path == "" {
		return nil, nil
	}
	text, err := secret.ReadText(f.path)
	if err != nil {
		return nil, fmt.Errorf("cannot read CANARYQ_CONFIG, %s: %w", f.path, err)
	}
	if strings.TrimSpace(text) == "" { // Most likely a failed copy, which would leave its queues unserved.
		return nil, fmt.Errorf("CANARYQ_CONFIG names %s, which is empty", f.path)
	}
	f.meta, err = toml.Decode(text, &f.root)
	if err != nil {
		failure, _ := errors.AsType[toml.ParseError](err)
		return nil, fmt.Errorf(`%s, line %d: this is not TOML (%s); `+
			`write one key = value on a line, with text and durations in quotes, such as "30s"`,
			f.path, failure.Position.Line, quotedText.ReplaceAllString(failure.Message, "other text"))
	}
	var mistakes []error
	for _, key := range f.meta.Keys() {
		entry, err := f.read(key)
		if err == nil && take != nil {
			err = take(entry)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s, line %d: %w", f.path, f.line(key), err))
		}
	}
	return f.values, errors.Join(mistakes...)
}

func (f *file) read(key toml.Key) (entry Entry, err error) {
	entry.Key = key
	rest := key
	for level, name := range []*string{&entry.Queue, &entry.Kind} {
		if len(rest) == 0 || !strings.EqualFold(rest[0], []string{"queues", "kinds"}[level]) {
			break
		}
		if len(rest) > 1 {
			*name = strings.TrimSpace(rest[1])
			if *name == "" {
				return entry, fmt.Errorf("%s has an empty name", key)
			}
		}
		rest = rest[min(2, len(rest)):]
	}
	isTable := f.meta.Type(key...) == "Hash"
	if isTable != (len(rest) == 0) || len(rest) > 1 {
		return entry, fmt.Errorf(`unknown key %s: the tables are [queues.NAME] and [queues.NAME.kinds.KIND], `+
			`and a name with a dot goes in quotes, as in [queues."mail.eu"]`, key)
	}
	if isTable {
		return entry, nil
	}
	typed := strings.TrimPrefix(strings.ToUpper(strings.ReplaceAll(strings.TrimSpace(rest[0]), "-", "_")), prefix)
	name, fromFile := strings.CutSuffix(prefix+typed, secret.Suffix)
	if Fields[name] == "" || name == fileVariable {
		near := nearestKey(name)
		if near != "" && near != KeyOf(name) {
			return entry, fmt.Errorf("unknown key %q: did you mean %s?", rest[0], near)
		}
		return entry, fmt.Errorf("unknown key %q: docs/settings.md lists the settings", rest[0])
	}
	entry.Name = name
	at := place{entry.Queue, entry.Kind, name}
	if _, twice := f.values[at]; twice {
		return entry, fmt.Errorf("%s is set twice in this table", KeyOf(name))
	}
	f.values[at], err = f.value(entry, fromFile)
	if f.values[at] == "" {
		return entry, err
	}
	entry.Field = Fields[name]
	err = entry.Settings.set(entry.Field, KeyOf(name), f.values[at])
	return entry, err
}

// KeyOf returns a variable's key in the file.
func KeyOf(name string) string { return strings.ToLower(strings.TrimPrefix(name, prefix)) }

func (f *file) value(e Entry, fromFile bool) (string, error) {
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
	if !fromFile || value == "" {
		return value, nil
	}
	if !filepath.IsAbs(value) {
		value = filepath.Join(filepath.Dir(f.path), value)
	}
	return secret.Read(key, value)
}

// primitive returns a key's undecoded value. In an array of tables, it returns the array.
func (f *file) primitive(key toml.Key) toml.Primitive {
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

// line provokes an error about a key's value, since the library tells a line in no other way.
func (f *file) line(key toml.Key) int {
	failure, _ := errors.AsType[toml.ParseError](f.meta.PrimitiveDecode(f.primitive(key), new(undecodable)))
	return failure.Position.Line
}

type undecodable struct{}

func (*undecodable) UnmarshalTOML(any) error { return errors.ErrUnsupported }
