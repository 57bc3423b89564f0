package worker

import (
	"reflect"

	"github.com/canaryq/canaryq/internal/config"
)

// ConfigFromEnv reads and validates the environment, the file that CANARYQ_CONFIG
// names, and those that hold secrets. A variable or a key that is no setting is an error.
func ConfigFromEnv() (Config, error) {
	if err := config.RefuseUnknown(); err != nil {
		return Config{}, err
	}
	c := DefaultConfig()
	var read config.Settings
	given, err := read.Read(c.takeEntry)
	if err != nil {
		return Config{}, err
	}
	c.Alerts = read.Config
	copyFields(&c, read, given...)
	return c, c.Validate()
}

// copyFields copies the named fields, as far as to has them. A pointer stands for what it points to.
func copyFields[To, From any](to *To, from From, names ...string) {
	for _, name := range names {
		target := reflect.ValueOf(to).Elem().FieldByName(name)
		if !target.IsValid() {
			continue
		}
		if target.Kind() == reflect.Pointer {
			target.Set(reflect.New(target.Type().Elem()))
			target = target.Elem()
		}
		target.Set(reflect.Indirect(reflect.ValueOf(from).FieldByName(name)).Convert(target.Type()))
	}
}

// overlay copies the fields of from that are not zero.
func overlay[To, From any](to *To, from From) {
	for field, value := range reflect.ValueOf(from).Fields() {
		if !value.IsZero() {
			copyFields(to, from, field.Name)
		}
	}
}

func hasField[T any](name string) bool {
	_, found := reflect.TypeFor[T]().FieldByName(name)
	return found
}
