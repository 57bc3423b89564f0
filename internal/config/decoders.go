package config

import (
	"errors"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/canaryq/canaryq/internal/duration"
	"github.com/canaryq/canaryq/internal/text"
)

// Each of these is an [envconfig.Decoder].
type (
	word   string
	list   []string
	number int
	size   int
	period time.Duration
	limit  time.Duration // Zero is off.
	level  slog.Level
	isJSON bool
)

func (w *word) Decode(typed string) error {
	*w = word(text.Squeeze(typed))
	return nil
}

func (l *list) Decode(typed string) error {
	*l = SplitQueues(typed)
	return nil
}

func (n *number) Decode(typed string) error {
	value, err := strconv.Atoi(text.Squeeze(typed))
	*n = number(value)
	return refuse(typed, err != nil, "a whole number")
}

func (s *size) Decode(typed string) error {
	value, err := humanize.ParseBytes(text.Squeeze(typed))
	*s = size(min(value, math.MaxInt/2))
	return refuse(typed, err != nil, "a size such as 128MiB or 1GB")
}

func (p *period) Decode(typed string) error {
	value, err := duration.Parse(text.Squeeze(typed))
	*p = period(value)
	return refuse(typed, err != nil, "a duration such as 30s, 15m or 2d")
}

func (l *limit) Decode(typed string) error {
	value, err := duration.Parse(text.Squeeze(typed))
	*l = limit(value)
	return refuse(typed, err != nil && text.Squeeze(typed) != "off", "a duration such as 30s, 15m or 2d, or off")
}

func (l *level) Decode(typed string) error {
	err := (*slog.Level)(l).UnmarshalText([]byte(text.Squeeze(typed)))
	return refuse(typed, err != nil, "debug, info, warn or error")
}

func (j *isJSON) Decode(typed string) error {
	*j = text.Squeeze(typed) == "json"
	return refuse(typed, !bool(*j) && text.Squeeze(typed) != "text", "text or json")
}

// refuse says what is wanted of a bad value. A blank one is not bad: it keeps the default.
func refuse(typed string, bad bool, want string) error {
	if !bad || text.Squeeze(typed) == "" {
		return nil
	}
	return errors.New("set it to " + want)
}

// SplitQueues reads a comma-separated list of queues.
func SplitQueues(list string) []string {
	var queues []string
	for queue := range strings.SplitSeq(list, ",") {
		queue = strings.TrimSpace(queue)
		if queue != "" && !slices.Contains(queues, queue) {
			queues = append(queues, queue)
		}
	}
	return queues
}
