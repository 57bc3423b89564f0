package adopt

import (
	"github.com/canaryq/canaryq/internal/store/survey"
	"github.com/canaryq/canaryq/internal/xslices"
)

var (
	// plainPayloadWords name all of a job's input. A name such as content or options may be only a part of it.
	plainPayloadWords = vocab(`payload args arguments params parameters input inputs request raw serialized`)
	// asideWords mark what a handler can do without: whose row it is, and how it is told from others.
	asideWords  = vocab(`user customer tenant owner by key meta metadata trace correlation`)
	secretWords = vocab(`password passwd secret token apikey privatekey accesskey credential credentials`)
)

func (p *planner) payloadCandidates(columns []*column) []*column {
	columns = xslices.Filter(columns, func(c *column) bool {
		return rule(Payload).takes(c) && !resultWords.inside(c.Name) && !vocab(`meta metadata headers type format id url hash`).inside(c.Name)
	})
	return xslices.FilterFirst(columns,
		p.called(vocab(`payload`)),
		func(c *column) bool { return c.Class != survey.Text && plainPayloadWords.inside(c.Name) },
		func(c *column) bool {
			return vocab(`payload serialized`).inside(c.Name) || p.namedFor(rule(Payload), c)
		})
}

// checkPayload sends the whole row, or asks, if a guessed payload would hide the row's other inputs from the handler.
func (p *planner) checkPayload() {
	m := &p.mapping
	guess := m.Payload
	inputs := xslices.Filter(p.unmapped(), p.isInput)
	needed := names(xslices.Filter(inputs, func(c *column) bool {
		return !c.ignored && !asideWords.inside(c.Name) && !p.mentions(m.Where, c.Name) && p.brought(c)
	}))
	switch before := p.previous; {
	case p.options.Columns[Payload] != "":
	case before.PayloadFormat != "" && p.named(before.Payload).Name == before.Payload:
		m.Payload = before.Payload // The queue's handler is written for that.
	case guess == "" || inputs != nil && !plainPayloadWords.inside(guess):
		m.Payload = ""
		if secrets := names(xslices.Filter(p.columns, looksSecret)); len(secrets) > 0 {
			parts := xslices.Filter(append([]*column{p.named(guess)}, inputs...), rule(Payload).takes)
			p.askForPayload(without(names(parts), secrets), "the whole row has %s, which may be secret; may the handler get that", list(secrets))
		}
	case len(needed) > 0 && !vocab(`raw`).inside(guess):
		p.askForPayload([]string{guess}, "new rows bring %s beside %q; does the handler need that too", list(needed), guess)
	}
	if hidden := without(names(inputs), []string{m.Payload}); m.Payload != "" && len(hidden) > 0 {
		p.note("The handler gets %q, and not %s. --payload none sends it the whole row.", m.Payload, list(hidden))
	}
}

func (p *planner) askForPayload(columns []string, format string, args ...any) {
	whole := answer("the handler gets the whole row", "--payload", None)
	p.ask(append([]Answer{whole}, oneOf("payload", columns, "it gets only the row's id and %q")...), format, args...)
}

func looksSecret(c *column) bool {
	named := secretWords.inside(c.Name) || vocab(`key`).inside(c.Name) && vocab(`api private access signing`).inside(c.Name)
	return named && rule(Payload).takes(c) && !vocab(`lock lease claim`).inside(c.Name)
}

// brought reports whether producers are known to fill a column.
func (p *planner) brought(c *column) bool {
	if _, constant := c.DefaultValue(); constant {
		return p.survey.Any(p.untried(), c.sql()+"::text <> ("+c.Default+")::text")
	}
	return p.required(c) || c.Default == "" && p.filled(p.untried(), c).Some
}

// isInput also takes a column that they may fill. One that only tried rows fill is for the outcome.
func (p *planner) isInput(c *column) bool {
	_, constant := c.DefaultValue()
	forTheOutcome := c.Default == "" && (resultWords.inside(c.Name) || p.filled(p.untried(), c).Others && p.filled("true", c).Some)
	return p.brought(c) || !constant && c.Class != survey.Timestamp && !forTheOutcome
}
