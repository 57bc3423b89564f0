package config

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	// fileSuffix, after a setting's name, names a file that holds its value.
	fileSuffix = "_FILE"
	// largestFile is far above real use, and stops a path to a device or a dump.
	largestFile = 4 << 20
)

// Read returns the settings that are not for one queue alone.
func Read() (Environment, error) {
	var env Environment
	file, err := Open()
	if err == nil {
		err = Fill(&env, file.Lookup)
	}
	return env, err
}

// Open reads the file that CANARYQ_CONFIG names, if it names one.
func Open() (File, error) { return ReadFile(strings.TrimSpace(os.Getenv(prefix + "CONFIG"))) }

// Lookup returns a setting from the environment, or else from the top of the file.
func (f File) Lookup(name string) (string, error) {
	if value, err := Variable(name); value != "" || err != nil {
		return value, err
	}
	if i := slices.IndexFunc(f.Entries, func(e Entry) bool { return e.Queue == "" && e.Name == name }); i >= 0 {
		return f.Value(f.Entries[i])
	}
	return "", nil
}

// Variable returns a variable's value, or what is in the file that NAME_FILE names.
func Variable(name string) (string, error) {
	value, path := strings.TrimSpace(os.Getenv(name)), strings.TrimSpace(os.Getenv(name+fileSuffix))
	switch {
	case path == "":
		return value, nil
	case value != "":
		return "", fmt.Errorf("set %s or %s, not both", name, name+fileSuffix)
	default:
		return ReadSecret(name+fileSuffix, path)
	}
}

// ReadSecret reads the file that a setting names. Its errors leave out the
// path, which may be the secret itself, put there by mistake.
func ReadSecret(setting, path string) (string, error) {
	text, err := readText(path)
	if err != nil {
		return "", fmt.Errorf("cannot read the file that %s names: %w", setting, err)
	}
	// Taken for no setting, an empty file would silently turn off a signature or a channel.
	if text = strings.TrimSpace(text); text == "" {
		return "", fmt.Errorf("the file that %s names is empty", setting)
	}
	return text, nil
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	var text []byte
	if err == nil {
		defer file.Close()
		text, err = io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), largestFile+1))
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	} else if len(text) > largestFile {
		err = errors.New("it is larger than 4 MiB")
	}
	return string(text), err
}

// Fill sets each text field of a struct to the setting that its envconfig tag names.
func Fill[T any](into *T, lookup func(name string) (string, error)) error {
	for field, value := range reflect.ValueOf(into).Elem().Fields() {
		text, err := lookup(field.Tag.Get("envconfig"))
		if err != nil {
			return err
		}
		value.SetString(text)
	}
	return nil
}

// Fields maps the name of each setting of these structs to that of its field.
func Fields(structs ...reflect.Type) map[string]string {
	fields := map[string]string{}
	for _, settings := range structs {
		for field := range settings.Fields() {
			fields[field.Tag.Get("envconfig")] = field.Name
		}
	}
	return fields
}
