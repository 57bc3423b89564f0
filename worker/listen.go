package worker

import (
	"context"
	"strings"

	"github.com/canaryq/canaryq/internal/store"
)

// listen wakes each queue's engine when jobs arrive, until ctx ends.
func (p *process) listen(ctx context.Context) {
	p.listener.Run(ctx, func(name string) {
		name, settle := strings.CutPrefix(name, "settle ") // See canaryq.ask_to_settle.
		q := p.served[name]
		if q != nil && settle {
			q.Engine.Promote()
		} else if q != nil {
			q.Engine.Arrived.Notify()
		}
	}, p.logReception)
}

// logReception says how soon this worker hears of a new job.
func (p *process) logReception(reception store.Reception, err error) {
	const polling = "not listening for new jobs, so an idle queue takes up to a second to start one: "
	direct := p.config.DirectDatabaseURL != ""
	setting := "CANARYQ_DATABASE_URL"
	if direct {
		setting = "CANARYQ_DIRECT_DATABASE_URL"
	}
	switch {
	case reception == store.Hearing:
		p.logger.Info("listening for new jobs on a direct connection, so they start at once", "through", setting)
	case reception == store.BehindPooler && !direct:
		p.logger.Info(polling + setting + " leads to a transaction pooler; set CANARYQ_DIRECT_DATABASE_URL to remove the wait")
	case reception == store.BehindPooler:
		p.logger.Warn(polling + setting + " leads to a transaction pooler; point it at PostgreSQL itself, or at a pooler in session mode")
	case reception == store.OtherDatabase:
		p.logger.Warn(polling + setting + " leads to another database than CANARYQ_DATABASE_URL")
	default:
		p.logger.Warn(polling+"the connection through "+setting+" failed, and is tried again", "error", store.Classify(err).Detail)
	}
}
