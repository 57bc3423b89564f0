package console

import (
	"fmt"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/store/queues"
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

// barHeight keeps the smallest amount visible: one failure among a million is the news.
func barHeight(value, top float64) float64 {
	if value <= 0 {
		return 0
	}
	return max(value/top*chartHeight, 3)
}

func barPath(i int, base, height float64) string {
	if height == 0 {
		return ""
	}
	return fmt.Sprintf("M%d %.1fh8v-%.1fh-8z", i*10+1, chartHeight-base, height)
}

// A spark is a small chart of finished jobs, with failed attempts on top.
type spark struct {
	Width        int
	Done, Failed string // Paths.
	Total        queues.Total
}

func newSpark(steps []queues.Total) spark {
	top := 1.0
	for _, step := range steps {
		top = max(top, float64(step.Done+step.Failed))
	}
	top *= 1.1 // Room for a failure that is drawn larger than it is.
	var done, failed strings.Builder
	for i, step := range steps {
		height := barHeight(float64(step.Done), top)
		done.WriteString(barPath(i, 0, height))
		if step.Failed > 0 {
			failed.WriteString(barPath(i, height, max(barHeight(float64(step.Failed), top), 8)))
		}
	}
	return spark{Width: len(steps) * 10, Done: done.String(), Failed: failed.String(), Total: sum(steps)}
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
	seconds := func(v float64) string { return span(time.Duration(v * float64(time.Second))) }
	return []chart{
		newChart(chart{Title: "Finished", Tone: toneGood, Headline: number(all.Done)}, steps,
			func(t queues.Total) float64 { return float64(t.Done) }, amount),
		newChart(chart{Title: "Failed attempts", Tone: toneBad, Headline: number(all.Failed)}, steps,
			func(t queues.Total) float64 { return float64(t.Failed) }, amount),
		newChart(chart{Title: "Longest wait", Tone: toneWarn, Headline: span(all.Waited)}, steps,
			func(t queues.Total) float64 { return t.Waited.Seconds() }, seconds),
	}
}

func newChart(c chart, steps []queues.Total, measure func(queues.Total) float64, format func(float64) string) chart {
	var top float64
	for _, step := range steps {
		top = max(top, measure(step))
	}
	c.Width = len(steps) * 10
	if top == 0 {
		return c
	}
	var path strings.Builder
	for i, step := range steps {
		path.WriteString(barPath(i, 0, barHeight(measure(step), top)))
		c.Tips = append(c.Tips, tip{i * 10, step.From.UTC().Format("15:04 UTC: ") + format(measure(step))})
	}
	c.Top = format(top)
	c.Path = path.String()
	return c
}
