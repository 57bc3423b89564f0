package operate

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/admin"
	"github.com/canaryq/canaryq/internal/store/queues"
)

const (
	// tableLife is how long a queue's settings count as recent.
	tableLife = time.Second
	// mostTables is a bound because any caller can name a queue.
	mostTables = 256
)

// tables keeps the queues' tables between calls, which spares those five round trips, and lets their steps share commits.
type tables struct {
	reads singleflight.Group

	mu     sync.Mutex
	byName map[string]openTable
}

type openTable struct {
	records admin.Records
	table   queues.JobTable
	readAt  time.Time
}

// name is the queue of an adopted table, and empty for canaryq.jobs.
func (t openTable) name() string {
	if t.records.Mapping == nil {
		return ""
	}
	return t.records.Name
}

func (t *tables) recent(queue string) (openTable, bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	known := t.byName[queue]
	return known, time.Since(known.readAt) < tableLife
}

// read shares one read of the settings among those who ask at once.
func (t *tables) read(ctx context.Context, db *store.DB, queue string) (openTable, error) {
	table, err, _ := t.reads.Do(queue, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), store.ReplyTimeout)
		defer cancel()
		records, err := admin.OpenRecords(ctx, db, queue)
		if err != nil {
			return openTable{}, err
		}
		return t.keep(records), nil
	})
	return table.(openTable), err
}

func (t *tables) keep(records admin.Records) openTable {
	t.mu.Lock()
	defer t.mu.Unlock()
	known, found := t.byName[records.Name]
	if !found || known.records.Revision != records.Revision || known.records.DB.Role() != records.DB.Role() {
		known.table = queues.Table(records.DB, records.Settings)
	}
	known.records = records
	known.readAt = time.Now()
	if t.byName == nil || len(t.byName) >= mostTables {
		t.byName = map[string]openTable{}
	}
	t.byName[records.Name] = known
	return known
}
