package api

import (
	"encoding/json"
	"math"
	"time"

	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/jobs"
)

// RunCall is what a callback is told in mid-run. A body has one of these, and nothing else.
type RunCall struct {
	Step       *StepCall         `json:"step,omitempty" doc:"Saves a step. The first output of a name stays"`
	Sleep      *SleepCall        `json:"sleep,omitempty"`
	Wait       *WaitCall         `json:"wait,omitempty" doc:"Waits for a signal"`
	Spawn      *SpawnCall        `json:"spawn,omitempty" doc:"Enqueues jobs once, and waits until each has ended"`
	Take       *TakeCall         `json:"take,omitempty" doc:"Takes units from a budget"`
	Correct    *CorrectCall      `json:"correct,omitempty" doc:"Says how many units a take really used"`
	Checkpoint json.RawMessage   `json:"checkpoint,omitempty" doc:"Any JSON up to 1 MiB, for the next attempt"`
	Log        []LogCall         `json:"log,omitempty"`
	Stream     []json.RawMessage `json:"stream,omitempty" doc:"Chunks, each any JSON up to 256 KiB"`
	Heartbeat  *bool             `json:"heartbeat,omitempty" doc:"Asks whether the attempt still has its job"`
}

// The calls.
type (
	StepCall struct {
		Name   string          `json:"name"`
		Output json.RawMessage `json:"output,omitempty" doc:"Any JSON up to 1 MiB"`
	}
	SleepCall struct {
		Name    string   `json:"name"`
		Seconds *float64 `json:"seconds"`
	}
	WaitCall struct {
		Name    string   `json:"name"`
		Signal  string   `json:"signal,omitempty" doc:"By default, the step's name"`
		Timeout *float64 `json:"timeout,omitempty" doc:"In seconds. By default there is none"`
	}
	SpawnCall struct {
		Name string            `json:"name"`
		Jobs []json.RawMessage `json:"jobs" doc:"As POST /v1/jobs takes them. By default their queue is the job's own"`
	}
	TakeCall struct {
		Name   string   `json:"name"`
		Budget string   `json:"budget"`
		Units  *float64 `json:"units"`
	}
	CorrectCall struct {
		Name  string   `json:"name" doc:"That of the take"`
		Units *float64 `json:"units"`
	}
	LogCall struct {
		Level   string `json:"level,omitempty"`
		Message string `json:"message"`
	}
)

// count says how many calls the body has.
func (c RunCall) count() int {
	return len(xslices.Filter([]bool{
		c.Step != nil, c.Sleep != nil, c.Wait != nil, c.Spawn != nil, c.Take != nil, c.Correct != nil,
		c.Checkpoint != nil, c.Log != nil, c.Stream != nil, c.Heartbeat != nil,
	}, func(given bool) bool { return given }))
}

// read also names the call.
func (c RunCall) read() (report operate.Report, recorded string, err error) {
	switch {
	case c.Step != nil:
		return operate.Report{Step: &jobctx.Step{Name: c.Step.Name, Output: compact(c.Step.Output)}}, "step", nil
	case c.Sleep != nil:
		report.Wait = &jobctx.Wait{Name: c.Sleep.Name, For: jobctx.ForTime, Span: span(c.Sleep.Seconds)}
		if c.Sleep.Seconds == nil {
			err = refusal.Invalid.Errorf("a sleep needs its seconds")
		}
		return report, "sleep", err
	case c.Wait != nil:
		report.Wait = &jobctx.Wait{Name: c.Wait.Name, For: jobctx.ForSignal, Subject: c.Wait.Signal, Span: span(c.Wait.Timeout)}
		if c.Wait.Signal == "" {
			report.Wait.Subject = c.Wait.Name
		}
		return report, "wait", nil
	case c.Spawn != nil:
		report.Wait = &jobctx.Wait{Name: c.Spawn.Name, For: jobctx.ForChildren}
		report.Wait.Jobs, err = c.Spawn.encode()
		return report, "spawn", err
	case c.Take != nil:
		report.Wait = &jobctx.Wait{Name: c.Take.Name, For: jobctx.ForBudget, Subject: c.Take.Budget}
		report.Wait.Units, err = units(c.Take.Units)
		return report, "take", err
	case c.Correct != nil:
		report.Correction = &operate.Correction{Step: c.Correct.Name}
		report.Correction.Used, err = units(c.Correct.Units)
		return report, "correct", err
	case c.Checkpoint != nil:
		report.Checkpoint = compact(c.Checkpoint)
		if len(report.Checkpoint) > jobs.MaxCheckpoint {
			err = refusal.TooLarge.Errorf("the checkpoint has %d bytes, and the limit is 1 MiB", len(report.Checkpoint))
		}
		return report, "checkpoint", err
	case c.Log != nil:
		bodies := xslices.Map(c.Log, func(line LogCall) string { return jobctx.LogLine(line).Encode() })
		return operate.Report{Events: &operate.Events{Kind: jobctx.Log, Bodies: bodies}}, "log", nil
	case c.Stream != nil:
		report.Events = &operate.Events{Kind: jobctx.Chunk}
		for _, chunk := range xslices.Map(c.Stream, compact) {
			if err := jobctx.CheckChunk(chunk); err != nil {
				return report, "", err
			}
			report.Events.Bodies = append(report.Events.Bodies, string(chunk))
		}
		return report, "stream", nil
	default:
		return operate.Report{Heartbeat: true}, "heartbeat", nil
	}
}

func (c SpawnCall) encode() (json.RawMessage, error) {
	if c.Jobs == nil {
		return nil, refusal.Invalid.Errorf("a spawn needs a list of jobs")
	}
	encoded := []byte{'['}
	for i, given := range c.Jobs {
		var request jobs.Request
		err := request.UnmarshalJSON(given)
		if err == nil {
			given, err = request.MarshalJSON()
		}
		if err != nil {
			return nil, refusal.Invalid.Errorf("job %d of step %.200q: %w", i+1, c.Name, err)
		}
		if i > 0 {
			encoded = append(encoded, ',')
		}
		encoded = append(encoded, given...)
	}
	return append(encoded, ']'), nil
}

// span leaves a time that is far too long for [jobctx.Wait.Check] to refuse.
func span(seconds *float64) *time.Duration {
	const longest = 9e9 // As a Duration holds it.
	if seconds == nil {
		return nil
	}
	return new(time.Duration(min(max(*seconds, 0), longest) * float64(time.Second)))
}

// units rounds an estimate up.
func units(given *float64) (int64, error) {
	if given == nil || *given < 0 {
		return 0, refusal.Invalid.Errorf("the units must be a number, and not negative")
	}
	return int64(math.Ceil(min(*given, 1e15))), nil
}
