package config

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/secret"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
)

const prefix, fileVariable = "CANARYQ_", "CANARYQ_CONFIG"

// Kubernetes gives each pod such variables for every service of its namespace,
// here one named canaryq or canaryq-something.
var serviceVariable = regexp.MustCompile(`^\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|` +
	`PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=)`)

// RefuseUnknown returns an error for each CANARYQ_ variable that is not a
// setting, or the _FILE of one. It quotes no value.
func RefuseUnknown() error {
	var mistakes []error
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		setting, fromFile := strings.CutSuffix(name, secret.Suffix)
		if !strings.HasPrefix(strings.ToUpper(name), prefix) || strings.TrimSpace(value) == "" ||
			Fields[setting] != "" && name != fileVariable+secret.Suffix || serviceVariable.MatchString(variable) {
			continue
		}
		remedy := "docs/settings.md lists them"
		near := nearestKey(strings.ToUpper(setting))
		if near != "" {
			near = prefix + strings.ToUpper(near)
			if fromFile && near != fileVariable {
				near += secret.Suffix
			}
			remedy = "did you mean " + near + "?"
		}
		mistakes = append(mistakes, fmt.Errorf("%s is not a setting: %s", name, remedy))
	}
	return errors.Join(mistakes...)
}

// nearestKey returns the key that a variable may stand for: the shortest that has all its
// words, as alert_slack_url has those of SLACK_URL, or else one that is spelled alike.
func nearestKey(variable string) string {
	typed := KeyOf(variable) // The prefix would make short names look alike.
	keys := xslices.Map(slices.Sorted(maps.Keys(Fields)), KeyOf)
	containing := xslices.Filter(keys, func(key string) bool { return strings.Contains("_"+key+"_", "_"+typed+"_") })
	if len(containing) == 0 {
		return text.NearMiss(typed, keys)
	}
	return slices.MinFunc(containing, func(a, b string) int { return len(a) - len(b) })
}
