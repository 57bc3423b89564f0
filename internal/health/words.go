package health

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/doctor"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/queue"
)

// explain returns what the catalog says on a topic, ready to follow a sentence.
func (e Evidence) explain(topic doctor.Topic) string {
	if e.Catalog == nil || e.Catalog.Explain(topic) == "" {
		return ""
	}
	return " " + e.Catalog.Explain(topic)
}

// fix returns the SQL that mends a topic, or else the advice.
func (e Evidence) fix(topic doctor.Topic, advice string) string {
	if e.Catalog == nil || e.Catalog.Fix(topic) == "" {
		return advice
	}
	return "Run as the table's owner:\n" + e.Catalog.Fix(topic)
}

// count words a number of things that was counted up to limit.
func count(n, limit int, thing string) string {
	if n > 1 && n >= limit {
		return "at least " + text.Count(n, thing)
	}
	return text.Count(n, thing)
}

// dueJobs words the count of due jobs.
func (e Evidence) dueJobs() string { return count(e.Counts.Due, queue.CountLimit, "job") }

const mostQuoted = 5

// quoteSome keeps a list of users' words short and printable.
func quoteSome(words []string) string {
	quoted := xslices.Map(words[:min(len(words), mostQuoted)], func(word string) string { return fmt.Sprintf("%.40q", word) })
	if len(words) > mostQuoted {
		quoted = append(quoted, "and "+strconv.Itoa(len(words)-mostQuoted)+" more")
	}
	return strings.Join(quoted, ", ")
}

func distinct(words []string) []string {
	slices.Sort(words)
	return slices.Compact(words)
}
