package e2e

import (
	"context"
	"flag"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/testenv"
)

var soakFor = flag.Duration("soak", 8*time.Second, "how long TestOrdinaryLifeRaisesNoAlarm lasts")

func TestOrdinaryLifeRaisesNoAlarm(t *testing.T) {
	s := newSite(t)
	ownQueue := s.queue + ".own"
	s.sql(ordersSQL + perUser + `CREATE POLICY w ON orders TO {worker} USING (true); CREATE INDEX ON orders (due) WHERE step = 'new';
		ALTER TABLE canaryq.jobs ENABLE ROW LEVEL SECURITY; CREATE POLICY w ON canaryq.jobs TO {worker} USING (true);
		ALTER SEQUENCE canaryq.jobs_id_seq RESTART 1000000000`)
	s.adoptOrders(nil)
	settings := s.config()
	settings.Queues = append(settings.Queues, ownQueue)
	for range 3 {
		s.embed(settings, nil)
	}

	var produced, chores atomic.Int64
	var life sync.WaitGroup
	ends := time.Now().Add(*soakFor)
	repeat := func(count *atomic.Int64, pause time.Duration, statements ...string) {
		life.Go(func() {
			for i := 0; time.Now().Before(ends) || i%len(statements) != 0; i++ {
				_, err := s.Admin.Exec(context.Background(), statements[i%len(statements)])
				assert.NoError(t, err)
				count.Add(1)
				time.Sleep(pause)
			}
		})
	}
	const order = `INSERT INTO orders (shop, step, due, fresh) VALUES ('north', 'new', now(), true)`
	for _, job := range []string{order, `SELECT canaryq.enqueue('mail', queue => '` + ownQueue + `')`} {
		repeat(&produced, 30*time.Millisecond, job)
		repeat(&produced, 0, job+`; SELECT pg_sleep(0.3)`) // It commits after younger jobs.
	}
	for _, table := range []string{"orders", "canaryq.jobs"} {
		repeat(&chores, 500*time.Millisecond, `VACUUM ANALYZE `+table, `ALTER TABLE `+table+` ADD remark text`, `GRANT SELECT ON `+table+` TO `+s.role,
			`CREATE POLICY reads ON `+table+` FOR SELECT TO `+s.role+`_user USING (false)`, `VACUUM FULL `+table,
			`CREATE INDEX ON `+table+` (remark)`, `DROP POLICY reads ON `+table, `ALTER TABLE `+table+` DROP remark`)
	}
	life.Wait()

	s.awaitOrdersSent("true")
	s.awaitJobs(0, "state IN ('ready', 'running')")
	testenv.Eventually(t, "the last outcomes are recorded", func() bool { return s.Count(t, `SELECT count(*) FROM canaryq.leases`) == 0 })
	s.assertRanOnce(int(produced.Load()) + 12)
	assert.Empty(t, s.received())
	t.Logf("%d jobs and %d vacuums and DDL statements in %s, with no alert", produced.Load(), chores.Load(), *soakFor)
}
