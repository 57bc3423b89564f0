package worker

import (
	"log/slog"
	"slices"

	"github.com/canaryq/canaryq/internal/alert"
)

// openChannels makes the worker's alert channels, and those of each queue that has its own.
func (p *process) openChannels() (err error) {
	own := p.config.Alerts.override(AlertConfig{})
	if p.channels, err = p.newChannels(own, p.logger); err != nil {
		return err
	}
	p.queueChannels = map[string]*alert.Set{}
	for _, name := range p.config.Queues {
		p.queueChannels[name] = p.channels
		if settings := p.config.ForQueue(name).Alerts; settings != own {
			if p.queueChannels[name], err = p.newChannels(settings, p.logger.With("queue", name)); err != nil {
				return p.config.inQueue(name, err)
			}
		}
	}
	return nil
}

func (p *process) newChannels(settings AlertConfig, logger *slog.Logger) (*alert.Set, error) {
	channels, err := alert.New(alert.Config(settings), logger)
	if err != nil {
		return nil, err
	}
	channels.LinkTo(p.config.APIURL)
	return channels, nil
}

func (p *process) warnOfUnheardQueues() {
	const warning = "no alert channel is configured, so an incident is only an error in this log; set CANARYQ_ALERT_WEBHOOK_URL or another"
	unheard := slices.DeleteFunc(slices.Clone(p.config.Queues), func(name string) bool { return !p.queueChannels[name].LogOnly() })
	if len(unheard) == len(p.config.Queues) {
		p.logger.Warn(warning)
	} else if len(unheard) > 0 {
		p.logger.Warn(warning, "queues", unheard)
	}
}

// mayPing lets the first of the queues that share a dead-man URL ping it, while all of them are well.
func (q *queueWorker) mayPing() bool {
	if q.Alerts.HeartbeatNamesQueue() {
		return true
	}
	sharing := slices.DeleteFunc(slices.Clone(q.process.config.Queues), func(name string) bool {
		return q.process.served[name].config.Alerts.HeartbeatURL != q.config.Alerts.HeartbeatURL
	})
	return sharing[0] == q.Queue && !slices.ContainsFunc(sharing, func(name string) bool { return !q.process.served[name].Well() })
}

// alertsFor returns the channels for any queue. One that this worker does not serve gets the
// worker's, or if those are only the log, those of the first of its queues that has any.
func (p *process) alertsFor(name string) *alert.Set {
	if channels := p.queueChannels[name]; channels != nil {
		return channels
	}
	channels := p.channels
	for _, own := range p.config.Queues {
		if channels.LogOnly() {
			channels = p.queueChannels[own]
		}
	}
	return channels
}
