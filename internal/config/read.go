package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"reflect"
	"strings"

	"github.com/kelseyhightower/envconfig"

	"github.com/canaryq/canaryq/internal/secret"
)

// Fields maps each variable to the name of its field in [Settings].
var Fields = func() map[string]string {
	fields := map[string]string{}
	for _, field := range reflect.VisibleFields(reflect.TypeFor[Settings]()) {
		if !field.Anonymous {
			fields[field.Tag.Get("envconfig")] = field.Name
		}
	}
	return fields
}()

// Read fills the settings from the environment, and else from the top of the
// file. It returns the names of the fields that were given a value.
// take, unless it is nil, gets each entry of the file, and may refuse it.
func (s *Settings) Read(take func(Entry) error) (given []string, err error) {
	inFile, err := readFile(take)
	if err != nil {
		return nil, err
	}
	err = envconfig.Process("", s)
	if refused, ok := errors.AsType[*envconfig.ParseError](err); ok {
		err = badValue(refused.KeyName, refused.Value, refused.Err)
	}
	if err != nil {
		return nil, err
	}
	for name, field := range Fields {
		value, err := secret.Variable(name)
		value = cmp.Or(value, inFile[place{name: name}])
		// envconfig knows no files, and leaves the spaces around text.
		if err == nil && value != os.Getenv(name) {
			err = s.set(field, name, value)
		}
		if err != nil {
			return nil, err
		}
		if value != "" {
			given = append(given, field)
		}
	}
	return given, nil
}

// set decodes a value into a field, as envconfig does. An error calls the setting by name.
func (s *Settings) set(field, name, value string) error {
	target := reflect.ValueOf(s).Elem().FieldByName(field)
	decoder, ok := target.Addr().Interface().(envconfig.Decoder)
	if !ok {
		target.SetString(value)
	} else if err := decoder.Decode(value); err != nil {
		return badValue(name, value, err)
	}
	return nil
}

// badValue may quote the value, since secrets are plain text and no decoder sees them.
func badValue(name, value string, err error) error {
	return fmt.Errorf("%s is %q: %w", name, strings.TrimSpace(value), err)
}
