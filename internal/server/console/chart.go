package console

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/store/queues"
	"github.com/canaryq/canaryq/internal/xslices"
)

// A period is the stretch of time that a chart covers.
type period struct {
	Name             string
	Step             time.Duration
	Steps            int
	Per, Start, Half string // The axis's labels.
}

var (
	lastHour  = period{"hour", time.Minute, 60, "a minute", "60m ago", "30m"}
	lastDay   = period{"day", 30 * time.Minute, 48, "in 30m", "24h ago", "12h"}
	sparkHour = period{Name: "hour", Step: 2 * time.Minute, Steps: 30}
)

// from is when the period begins. Its last step is the one under way.
func (p period) from(now time.Time) time.Time {
	return now.Truncate(p.Step).Add(-time.Duration(p.Steps-1) * p.Step)
}

// series lays a queue's totals out with one for every step.
func (p period) series(name string, from time.Time, totals []queues.Total) []queues.Total {
	steps := make([]queues.Total, p.Steps)
	for i := range steps {
		steps[i].From = from.Add(time.Duration(i) * p.Step)
	}
	for _, total := range totals {
		// A worker whose clock is ahead may have written the next step.
		i := min(int(total.From.Sub(from)/p.Step), p.Steps-1)
		if total.Queue == name && i >= 0 {
			add(&steps[i], total)
		}
	}
	return steps
}

func add(to *queues.Total, more queues.Total) {
	to.Done += more.Done
	to.Failed += more.Failed
	to.Waited = max(to.Waited, more.Waited)
}

func sum(steps []queues.Total) (all queues.Total) {
	for _, step := range steps {
		add(&all, step)
	}
	return all
}

// Charts are drawn in a box that is ten units wide for each step, and this high.
const chartHeight = 100

// bars returns the path of a bar for each step. None is lower than least: one failure among a million is the news.
func bars(steps []queues.Total, measure func(queues.Total) float64, top, least float64) string {
	var path strings.Builder
	for i, step := range steps {
		value := measure(step)
		if value > 0 {
			fmt.Fprintf(&path, "M%d %dh8v-%.1fh-8z", i*10+1, chartHeight, max(value/top*chartHeight, least))
		}
	}
	return path.String()
}

func peak(steps []queues.Total, measure func(queues.Total) float64) float64 {
	return slices.Max(xslices.Map(steps, measure))
}

func done(t queues.Total) float64   { return float64(t.Done) }
func failed(t queues.Total) float64 { return float64(t.Failed) }
func ended(t queues.Total) float64  { return float64(t.Done + t.Failed) }
func waited(t queues.Total) float64 { return float64(t.Waited) }

// A spark is a small chart of attempts, with those that failed drawn over them.
type spark struct {
	Width         int
	Ended, Failed string // Paths.
	Total         queues.Total
}

func newSpark(steps []queues.Total) spark {
	top := peak(steps, ended)
	return spark{Width: len(steps) * 10, Ended: bars(steps, ended, top, 3), Failed: bars(steps, failed, top, 8), Total: sum(steps)}
}

// A chart is one measure over a period.
type chart struct {
	Title, Headline, Top string
	Tone                 tone
	Width                int
	Path                 string
	Tips                 []tip
}

// A tip is what the pointer finds over one step.
type tip struct {
	X    int
	Text string
}

func newCharts(p period, steps []queues.Total) []chart {
	all := sum(steps)
	amount := func(v float64) string { return number(int(v)) + " " + p.Per }
	length := func(v float64) string { return span(time.Duration(v)) }
	return []chart{
		newChart(chart{Title: "Finished", Tone: toneGood, Headline: number(all.Done)}, steps, done, amount),
		newChart(chart{Title: "Failed attempts", Tone: toneBad, Headline: number(all.Failed)}, steps, failed, amount),
		newChart(chart{Title: "Longest wait", Tone: toneWarn, Headline: span(all.Waited)}, steps, waited, length),
	}
}

func newChart(c chart, steps []queues.Total, measure func(queues.Total) float64, format func(float64) string) chart {
	top := peak(steps, measure)
	c.Width = len(steps) * 10
	c.Top = format(top)
	c.Path = bars(steps, measure, top, 3)
	for i, step := range steps {
		c.Tips = append(c.Tips, tip{i * 10, step.From.UTC().Format("15:04 UTC: ") + format(measure(step))})
	}
	return c
}
