package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"

	"github.com/kelseyhightower/envconfig"
)

// Read fills a struct with envconfig tags from the environment, and else from the
// top of the file. It returns the names of the fields that were given a value.
// take, unless it is nil, gets each entry of the file, and may refuse it.
func Read[T any](into *T, take func(Entry) error) (given []string, err error) {
	inFile, err := readFile(take)
	if err != nil {
		return nil, err
	}
	err = envconfig.Process("", into)
	if refused, ok := errors.AsType[*envconfig.ParseError](err); ok {
		return nil, badValue(refused.KeyName, refused.Value, refused.Err)
	}
	if err != nil {
		return nil, err
	}
	for name, field := range Fields[T]() {
		value, err := Variable(name)
		if err != nil {
			return nil, err
		}
		value = cmp.Or(value, inFile[place{name: name}])
		// envconfig knows no files, and leaves the spaces around text.
		if value != os.Getenv(name) {
			if err := Set(into, field, name, value); err != nil {
				return nil, err
			}
		}
		if value != "" {
			given = append(given, field)
		}
	}
	return given, nil
}

// Fields maps each variable of a struct with envconfig tags to its field's name.
func Fields[T any]() map[string]string {
	fields := map[string]string{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[T]()) {
		if !field.Anonymous {
			fields[field.Tag.Get("envconfig")] = field.Name
		}
	}
	return fields
}

// Set decodes a value into a field, as envconfig does. An error calls the setting by name.
func Set[T any](into *T, field, name, value string) error {
	target := reflect.ValueOf(into).Elem().FieldByName(field)
	if decoder, ok := target.Addr().Interface().(envconfig.Decoder); ok {
		return badValue(name, value, decoder.Decode(value))
	}
	target.SetString(value)
	return nil
}

// badValue may quote the value, since secrets are plain text and no decoder sees them.
func badValue(name, value string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s is %q: %w", name, strings.TrimSpace(value), err)
}
