package monitor

import (
	"context"
	"time"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/health"
	"github.com/canaryq/canaryq/internal/store"
)

// auditLasts is how long a clean audit of a watched library's tables is trusted while their
// policies and grants stay the same. It must expire, as a role's memberships can change unseen.
const auditLasts = 15 * time.Second

// watchMemory is what one check of a watched table leaves for the next.
type watchMemory struct {
	search store.Search

	audit      *doctor.Report
	auditRules string
	auditedAt  time.Time
}

// watch adds the evidence that only a table worked by another program has.
func (m *Monitor) watch(ctx context.Context, observer store.Observer, e *health.Evidence) error {
	watcher, ok := observer.(store.Watcher)
	if !ok {
		return nil
	}
	memory, watched := &m.memory.watch, e.Watched
	running, search, err := watcher.Running(ctx, memory.search)
	if err != nil {
		return err
	}
	memory.search = search
	e.FollowLanes(running)

	if !watched.Secured {
		return nil
	}
	isClean := memory.audit != nil && len(memory.audit.Blinded) == 0
	if !isClean || memory.auditRules != watched.Rules || e.Now.Sub(memory.auditedAt) > auditLasts {
		if memory.audit, err = readCatalog(ctx, observer, e.Role); err != nil {
			return err
		}
		memory.auditRules, memory.auditedAt = watched.Rules, e.Now
	}
	e.Catalog = memory.audit
	return nil
}
