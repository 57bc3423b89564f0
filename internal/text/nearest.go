package text

import (
	"strings"

	"github.com/agnivade/levenshtein"
)

// NearMiss returns the name that typed is likeliest to be a slip for, or "" if none is near.
func NearMiss(typed string, names []string) string {
	var nearest string
	least := min(max(2, len(typed)/3), len(typed)-1) + 1
	for _, name := range names {
		if distance := levenshtein.ComputeDistance(strings.ToLower(typed), strings.ToLower(name)); distance < least && name != typed {
			nearest, least = name, distance
		}
	}
	return nearest
}
