package observe

import (
	"context"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A pulse is a time that a library's processes keep moving on while they live, even when all their slots are full.
type pulse struct {
	tableSuffix, column string
	lasts               time.Duration
}

// pulses are by preset, and no part of a mapping, so that they serve the stored ones too.
var pulses = map[string]pulse{
	"river":         {"river_leader", "expires_at", 0},
	"oban":          {"oban_peers", "expires_at", 0},
	"solid-queue":   {"processes", "last_heartbeat_at", 5 * time.Minute},
	"good-job":      {"good_job_processes", "updated_at", 5 * time.Minute},
	"procrastinate": {"procrastinate_workers", "last_heartbeat", 5 * time.Minute},
}

// workersAreDead reports whether the library's processes have left a pulse, and it has stopped.
func (o *Observer) workersAreDead(ctx context.Context) (dead bool, err error) {
	p, known := pulses[o.Mapping.Watching.Preset]
	table, found := xslices.Find(o.Mapping.Watching.Needs.Tables, func(r mapping.Relation) bool {
		return strings.HasSuffix(r.Name, p.tableSuffix)
	})
	if !known || !found {
		return false, nil
	}
	var readable bool
	err = o.SQL.Bind("column is readable", nil, store.Args{"table": table.SQL(), "column": p.column}).ScanRow(ctx, &readable)
	if err != nil || !readable {
		return false, err
	}
	variant := struct{ Table, Column string }{table.SQL(), p.column}
	err = o.SQL.Bind("pulse has stopped", variant, store.Args{"lasts": p.lasts}).ScanRow(ctx, &dead)
	return dead, err
}
