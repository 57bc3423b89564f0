package config

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const prefix = "CANARYQ_"

// Kubernetes gives each pod such variables for every service of its namespace,
// here one named canaryq or canaryq-something.
var serviceVariable = regexp.MustCompile(`^\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=)`)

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
		if near := Nearest(strings.ToUpper(setting), known); near != "" {
			if fromFile && near != prefix+"CONFIG" {
				near += fileSuffix
			}
			remedy = "did you mean " + near + "?"
		}
		mistakes = append(mistakes, fmt.Errorf("%s is not a setting: %s", name, remedy))
	}
	return errors.Join(mistakes...)
}

// Nearest returns the name that typed is a slip for, or that has its words and more.
func Nearest(typed string, known []string) string {
	distance := func(name string) int { return levenshtein.ComputeDistance(typed, name) }
	near := slices.DeleteFunc(slices.Clone(known), func(name string) bool {
		return distance(name) > max(2, (len(typed)-len(prefix))/3) && !strings.Contains(name+"_", "_"+typed[len(prefix):]+"_")
	})
	if len(near) == 0 {
		return ""
	}
	return slices.MinFunc(near, func(a, b string) int { return distance(a) - distance(b) })
}
