package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/canaryq/canaryq/internal/text"
)

const prefix = "CANARYQ_"

// Kubernetes gives each pod such variables for every service of its namespace,
// here one named canaryq or canaryq-something.
var serviceVariable = regexp.MustCompile(`^\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|` +
	`PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=)`)

// RefuseUnknown returns an error for each CANARYQ_ variable that is not one of
// the known settings, or the _FILE of one. It quotes no value.
func RefuseUnknown(environ, known []string) error {
	var mistakes []error
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		setting, fromFile := strings.CutSuffix(name, fileSuffix)
		if !strings.HasPrefix(strings.ToUpper(name), prefix) || strings.TrimSpace(value) == "" ||
			slices.Contains(known, setting) && name != prefix+"CONFIG"+fileSuffix || serviceVariable.MatchString(variable) {
			continue
		}
		remedy := "docs/settings.md lists them"
		near := Nearest(strings.ToUpper(setting), known)
		if near != "" {
			if fromFile && near != prefix+"CONFIG" {
				near += fileSuffix
			}
			remedy = "did you mean " + near + "?"
		}
		mistakes = append(mistakes, fmt.Errorf("%s is not a setting: %s", name, remedy))
	}
	return errors.Join(mistakes...)
}

// Nearest returns the setting that typed may stand for: the shortest that has all its
// words, as ALERT_SLACK_URL has those of SLACK_URL, or else one that is spelled alike.
func Nearest(typed string, known []string) string {
	key := KeyOf(typed) // The prefix would make short names look alike.
	var keys, containing []string
	for _, name := range known {
		keys = append(keys, KeyOf(name))
		if strings.Contains("_"+KeyOf(name)+"_", "_"+key+"_") {
			containing = append(containing, name)
		}
	}
	if len(containing) > 0 {
		return slices.MinFunc(containing, func(a, b string) int { return len(a) - len(b) })
	}
	near := text.NearMiss(key, keys)
	if near != "" {
		return prefix + strings.ToUpper(near)
	}
	return ""
}
