package cron

import (
	_ "embed"
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // A container may have no zone files.
)

// zoneNames are those in $GOROOT/lib/time/zoneinfo.zip. Package time cannot list
// them, and finds a zone only by its exact spelling.
//
//go:embed zones.txt
var zoneNames string

// loadZone finds an IANA zone in any letter case.
func loadZone(name string) (*time.Location, error) {
	name = strings.TrimSpace(name)
	for known := range strings.FieldsSeq(zoneNames) {
		if strings.EqualFold(known, name) {
			return time.LoadLocation(known)
		}
	}
	// A zone newer than the list has a region. "Local" has none, and would differ from worker to worker.
	zone, err := time.LoadLocation(name)
	if err == nil && strings.Contains(name, "/") {
		return zone, nil
	}
	return nil, fmt.Errorf("zone %q: there is no such zone; give an IANA name such as Europe/Berlin", name)
}
