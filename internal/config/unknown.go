package config

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const prefix = "CANARYQ_"

// Kubernetes gives each pod such variables for every service of its namespace,
// here one named canaryq or canaryq-something.
var serviceVariable = regexp.MustCompile(`^\w+_(SERVICE_HOST=|SERVICE_PORT(_\w+)?=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP)(_PROTO|_PORT|_ADDR)?=)`)

// RefuseUnknown returns an error for each CANARYQ_ variable that is not the
// envconfig tag of a field of one of the structs. It quotes no value.
func RefuseUnknown(environ []string, structs ...reflect.Type) error {
	var known []string
	for _, settings := range structs {
		for _, field := range reflect.VisibleFields(settings) {
			if name := field.Tag.Get("envconfig"); name != "" {
				known = append(known, name)
			}
		}
	}
	var mistakes []error
	for _, variable := range environ {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(strings.ToUpper(name), prefix) || strings.TrimSpace(value) == "" ||
			slices.Contains(known, name) || serviceVariable.MatchString(variable) {
			continue
		}
		remedy := "docs/settings.md lists them"
		if near := nearest(strings.ToUpper(name), known); near != "" {
			remedy = "did you mean " + near + "?"
		}
		mistakes = append(mistakes, fmt.Errorf("%s is not a setting: %s", name, remedy))
	}
	return errors.Join(mistakes...)
}

// nearest returns the name that typed is a slip for, or that has its words and more.
func nearest(typed string, known []string) string {
	distance := func(name string) int { return levenshtein.ComputeDistance(typed, name) }
	near := slices.DeleteFunc(slices.Clone(known), func(name string) bool {
		return distance(name) > max(2, (len(typed)-len(prefix))/3) && !strings.Contains(name+"_", "_"+typed[len(prefix):]+"_")
	})
	if len(near) == 0 {
		return ""
	}
	return slices.MinFunc(near, func(a, b string) int { return distance(a) - distance(b) })
}
