package console

import "github.com/canaryq/canaryq/queue"

// A tone is a class of the style sheet, which colours something by how it is doing.
type tone string

const (
	toneGood tone = "good"
	toneCalm tone = "calm"
	toneBusy tone = "busy"
	toneHeld tone = "held"
	toneWarn tone = "warn"
	toneBad  tone = "bad"
)

func toneOf(verdict queue.Verdict) tone {
	switch {
	case verdict.State == queue.Paused:
		return toneHeld
	case verdict.State == queue.Idle:
		return toneCalm
	case verdict.Healthy():
		return toneGood
	case verdict.Warning():
		return toneWarn
	default:
		return toneBad
	}
}
