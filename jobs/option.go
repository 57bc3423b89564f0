package jobs

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/duration"
)

// An option is one field of a [Request].
type option struct {
	name  string
	field any // A pointer.
}

func (o option) unset() bool {
	if at, ok := o.field.(*time.Time); ok {
		return at.IsZero()
	}
	return reflect.ValueOf(o.field).Elem().IsZero()
}

// value returns the field in a form that both pgx and encoding/json pass to PostgreSQL intact.
func (o option) value() (any, error) {
	switch field := o.field.(type) {
	case *any:
		payload, err := encodeJSON(*field)
		if err != nil {
			return nil, fmt.Errorf("encode the payload: %w", err)
		}
		return payload, nil
	case *time.Time:
		at := field.UTC()
		if at.Year() < 1 || at.Year() > 9999 {
			return nil, fmt.Errorf("%s is in the year %d, outside 1 to 9999: were milliseconds taken for seconds?", o.name, at.Year())
		}
		return at.Format(time.RFC3339Nano), nil
	case *time.Duration:
		return strconv.FormatInt(field.Microseconds(), 10) + "us", nil
	case *[]string:
		ids, err := parseIDs(*field)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", o.name, err)
		}
		return ids, nil
	}
	return reflect.ValueOf(o.field).Elem().Interface(), nil
}

// MarshalJSON writes the object that canaryq.enqueue_many takes.
func (r Request) MarshalJSON() ([]byte, error) {
	object := []byte{'{'}
	for _, o := range r.options() {
		if o.unset() {
			continue
		}
		value, err := o.value()
		if err != nil {
			return nil, err
		}
		encoded, isJSON := value.(json.RawMessage)
		if !isJSON {
			encoded, err = json.Marshal(value)
			if err != nil {
				return nil, err
			}
		}
		if len(object) > 1 {
			object = append(object, ',')
		}
		object = append(append(object, `"`+o.name+`":`...), encoded...)
	}
	return append(object, '}'), nil
}

// UnmarshalJSON reads an object with the keys of canaryq.enqueue_many, and
// refuses any other key. Fields that it leaves out keep their values. The
// payload becomes a [json.RawMessage].
func (r *Request) UnmarshalJSON(data []byte) error {
	var object map[string]json.RawMessage
	if err := json.Unmarshal(data, &object); err != nil {
		return inPlainWords("a job", err)
	}
	options := r.options()
	for _, key := range slices.Sorted(maps.Keys(object)) {
		i := slices.IndexFunc(options, func(o option) bool { return strings.EqualFold(o.name, key) })
		if i < 0 {
			return unknownField(key, options)
		}
		if err := options[i].decode(object[key]); err != nil {
			return err
		}
		// The zero of a Request means the default, which is not what this 0 asks for.
		if options[i].field == &r.MaxAttempts && r.MaxAttempts < 1 && string(object[key]) != "null" {
			return errors.New("max_attempts must be at least 1")
		}
	}
	return nil
}

// unknownField suggests the option that key shortens or spells another way, as "group" and "groupKey" do group_key.
func unknownField(key string, options []option) error {
	bare := strings.NewReplacer("_", "", "-", "", " ", "").Replace
	typed := bare(strings.ToLower(key))
	for _, o := range options {
		if len(typed) > 2 && strings.HasPrefix(bare(o.name), typed) {
			return fmt.Errorf("unknown field %.50q (did you mean %s?)", key, o.name)
		}
	}
	return fmt.Errorf("unknown field %.50q", key)
}

func (o option) decode(encoded json.RawMessage) error {
	switch field := o.field.(type) {
	case *any:
		*field = encoded
		return nil
	case *[]string:
		var ids []json.Number // It takes a number in a string too.
		if json.Unmarshal(encoded, &ids) != nil {
			return fmt.Errorf(`%s must be an array of job ids, such as ["41", "42"]`, o.name)
		}
		*field = nil
		for _, id := range ids {
			*field = append(*field, id.String())
		}
		return nil
	case *int32:
		var typed json.Number // Data frames write 3.0, and spreadsheets "3".
		err := json.Unmarshal(encoded, &typed)
		if err == nil && typed == "" {
			return nil
		}
		number, _ := typed.Float64()
		if err != nil || number != math.Trunc(number) || number < math.MinInt32 || number > math.MaxInt32 {
			return fmt.Errorf("%s %.50s is not a whole number that fits 32 bits", o.name, encoded)
		}
		*field = int32(number)
		return nil
	}
	var typed string
	err := json.Unmarshal(encoded, &typed)
	if _, isDuration := o.field.(*time.Duration); isDuration && err != nil {
		return fmt.Errorf(`%s must be text with a unit, such as "90s" or "15m"`, o.name)
	}
	if err != nil || strings.TrimSpace(typed) == "" { // Blank text sets nothing.
		return inPlainWords(o.name, err)
	}
	switch field := o.field.(type) {
	case *string:
		*field = typed
	case *time.Time:
		*field, err = ParseTime(typed)
	case *time.Duration:
		*field, err = duration.Parse(typed)
		if err != nil {
			return fmt.Errorf("%s %q is not a duration such as 90s or 15m", o.name, typed)
		}
		if *field == 0 && o.name == "debounce_max" { // Zero would pass for the default.
			return errors.New("debounce_max must be at least 1 ms")
		}
	}
	return err
}

// ErrNotAnID is returned for text that cannot be a job's id.
var ErrNotAnID = errors.New("not a job's id")

func parseIDs(typed []string) ([]int64, error) {
	ids := make([]int64, len(typed))
	for i, id := range typed {
		var err error
		ids[i], err = strconv.ParseInt(strings.TrimSpace(id), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("%.50q is %w, which is a number", id, ErrNotAnID)
		}
	}
	return ids, nil
}

func inPlainWords(what string, err error) error {
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", what, wrong.Value)
	}
	return err
}

// ParseTime reads RFC 3339, and the forms that psql and strftime print. A time with no zone is refused, not guessed.
func ParseTime(typed string) (time.Time, error) {
	tidied := strings.Replace(strings.ToUpper(strings.TrimSpace(typed)), " ", "T", 1)
	for _, zone := range []string{"Z07:00", "Z0700", "Z07"} {
		parsed, err := time.Parse("2006-01-02T15:04:05"+zone, tidied)
		if err == nil {
			return parsed, nil
		}
	}
	return time.Time{}, fmt.Errorf("%q is not a time with a zone, such as 2030-01-31T09:00:00Z", typed)
}
