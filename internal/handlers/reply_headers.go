package handlers

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

const (
	snoozeHeader = "Canaryq-Snooze"
	finishHeader = "Canaryq-Finish"
)

// postponement is what a 2xx reply's headers ask for, or nil if the job is done.
// A header that cannot be read fails the attempt, as its sender did not mean done.
func postponement(header http.Header, hasCallback bool) error {
	_, snoozes := header[snoozeHeader]
	_, finishes := header[finishHeader]
	switch {
	case snoozes && finishes:
		return errors.New("the reply has both " + snoozeHeader + " and " + finishHeader + ": send one")
	case snoozes:
		seconds, err := strconv.ParseFloat(strings.TrimSpace(header.Get(snoozeHeader)), 64)
		if err != nil || seconds < 0 || math.IsNaN(seconds) {
			return fmt.Errorf("the reply has %s: %.40q: send a number of seconds", snoozeHeader, header.Get(snoozeHeader))
		}
		return jobs.Snooze(time.Duration(min(seconds, rules.LongestDelay.Seconds()) * float64(time.Second)))
	case !finishes:
		return nil
	case !strings.EqualFold(strings.TrimSpace(header.Get(finishHeader)), "later"):
		return fmt.Errorf("the reply has %s: %.40q: its one value is later", finishHeader, header.Get(finishHeader))
	case !hasCallback:
		return errors.New("the reply has " + finishHeader + ": later, but the job has no callback: " +
			"run `canaryq serve`, and set CANARYQ_API_URL on the worker")
	default:
		return jobctx.ErrLater
	}
}
