package monitor

import (
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/queue"
)

// An identity is what is known of the table's.
type identity struct {
	last queue.Identity
	// current is false after a new mapping, and after the loss of the server, which may come back as a copy.
	current bool
}

// learn takes in what a statement found. One that was slow or refused changes nothing.
func (m *Monitor) learn(found queue.Identity, err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		m.identity = identity{last: found, current: true}
	} else if isDisconnected(err) && !store.TookTooLong(err) {
		m.identity.current = false
	}
}

func isDisconnected(err error) bool {
	return err != nil && store.Classify(err).Cause == queue.NoConnection
}

// isRemembered must hold before anything is written, or a copy could later pass for the table.
func (m *Monitor) isRemembered(i identity) bool { return i.current && i.last == m.Expected(i.last) }

// Table returns the queue's table, and whether its jobs may be run.
func (m *Monitor) Table() (table queues.JobTable, admitted bool) {
	m.mu.Lock()
	table, found, watched := m.table, m.identity, m.settings.Watch()
	m.mu.Unlock()
	return table, !watched && m.isRemembered(found)
}
