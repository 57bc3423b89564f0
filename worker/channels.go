package worker

import (
	"log/slog"
	"slices"

	"github.com/canaryq/canaryq/internal/alert"
	"github.com/canaryq/canaryq/internal/xslices"
)

// openChannels makes each queue's alert channels and, under the empty name, the worker's own.
func (p *process) openChannels() error {
	p.channels = map[string]*alert.Set{}
	own := p.config.ForQueue("").Alerts
	err := p.openSet("", own, p.logger)
	for _, name := range p.config.Queues {
		p.channels[name] = p.channels[""]
		settings := p.config.ForQueue(name).Alerts
		if settings != own && err == nil {
			err = p.openSet(name, settings, p.logger.With("queue", name))
		}
	}
	return err
}

func (p *process) openSet(name string, settings AlertConfig, logger *slog.Logger) error {
	channels, err := alert.New(settings, logger)
	if err != nil {
		return p.config.inQueue(name, err)
	}
	channels.ConsoleURL = p.config.APIURL
	p.channels[name] = channels
	return nil
}

func (p *process) warnOfUnheardQueues() {
	unheard := xslices.Filter(p.config.Queues, func(name string) bool { return p.channels[name].LogOnly() })
	if len(unheard) > 0 {
		p.logger.Warn("no alert channel is configured, so an incident is only an error in this log; "+
			"set CANARYQ_ALERT_WEBHOOK_URL or another", "queues", unheard)
	}
}

// mayPing lets the first of the queues that share a dead-man URL ping it, while all of them are well.
func (q *queueWorker) mayPing() bool {
	url := q.Alerts.HeartbeatURL(q.Queue)
	sharing := xslices.Filter(q.process.config.Queues, func(name string) bool { return q.process.channels[name].HeartbeatURL(name) == url })
	return sharing[0] == q.Queue && !slices.ContainsFunc(sharing, func(name string) bool { return !q.process.served[name].Well() })
}

// alertsFor returns the channels for any queue. One that this worker does not serve gets the
// worker's, or if those are only the log, those of the first of its queues that has any.
func (p *process) alertsFor(name string) *alert.Set {
	if channels := p.channels[name]; channels != nil {
		return channels
	}
	channels := p.channels[""]
	for _, own := range p.config.Queues {
		if channels.LogOnly() {
			channels = p.channels[own]
		}
	}
	return channels
}
