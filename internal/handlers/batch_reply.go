package handlers

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/jobs"
)

// maxBatchReply has room for 1,000 embeddings of 3,072 numbers.
const maxBatchReply = 64 << 20

const batchForms = `answer with nothing, or only with {"jobs": [{"id": …, "result": …}, {"id": …, "error": "…"}, {"id": …, "snooze": SECONDS}]}`

var (
	beginsAsOutcomes = regexp.MustCompile(`^(\{|\[\s*(\{|$))`)
	// A key counts in any quotes, as a handler may have printed its own language's notation, or encoded its JSON twice.
	namesOutcomes = regexp.MustCompile(`(?i)["'](jobs|errors?|snooze|permanent)\\?["']\s*(:|=>)\s*(null|false|0|""|\[\s*\])?`)
)

// readBatchReply gives each job that a successful reply names its outcome. The others are
// done, unless the reply might have said otherwise: it then returns an error, or gives them one.
func readBatchReply(text []byte, batch []*jobs.Delivery) error {
	if len(text) > maxBatchReply {
		return errors.New("the reply is larger than 64 MiB")
	}
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	var reply struct {
		Jobs  []json.RawMessage
		Error json.RawMessage
	}
	err := json.Unmarshal(text, &reply)
	if err == nil && len(reply.Jobs) > 0 && !isGiven(reply.Error) {
		applyOutcomes(reply.Jobs, batch)
		return nil
	}
	if mayNameAFailure(text) {
		return unclearReply("it is not a list of outcomes", text)
	}
	return nil
}

// mayNameAFailure tells a reply that has the wrong form, or has been cut off, from one such as OK or {"ok": true}.
func mayNameAFailure(text []byte) bool {
	if beginsAsOutcomes.Match(text) && !json.Valid(text) {
		return true
	}
	for _, key := range namesOutcomes.FindAllSubmatch(text, -1) {
		value := string(key[3])
		if value == "" || value == "0" && bytes.EqualFold(key[1], []byte("snooze")) {
			return true
		}
	}
	return false
}

func unclearReply(why string, text []byte) error {
	return fmt.Errorf("the reply cannot be read, as %s: %s. It has: %s", why, batchForms, text[:min(len(text), replyQuoteLimit)])
}

func applyOutcomes(entries []json.RawMessage, batch []*jobs.Delivery) {
	byID := make(map[string]*jobs.Delivery, len(batch))
	for _, delivery := range batch {
		byID[delivery.Job.ID] = delivery
	}
	named := make(map[*jobs.Delivery]bool, len(entries))
	var stray error
	for _, entry := range entries {
		id, result, err := readOutcome(entry)
		delivery := cmp.Or(byID[id], byID[strings.TrimSpace(id)], byID[strings.ToLower(strings.TrimSpace(id))])
		if delivery == nil {
			if err != nil {
				stray = unclearReply("an outcome has the id of no job in the batch", entry)
			}
			continue
		}
		named[delivery] = true
		delivery.Err = cmp.Or(delivery.Err, err) // If a job is named twice, its failure stands.
		jobctx.SetResult(delivery.Context, result)
	}
	for _, delivery := range batch {
		if stray != nil && !named[delivery] {
			delivery.Err = rules.SharedError{Err: stray}
		}
	}
}

// An outcome is one entry of a reply, in the forms of a callback.
type outcome struct {
	Result    json.RawMessage
	Error     *string
	Permanent bool
	Snooze    *float64

	// A handler may add the outcome to the job that it got.
	ID, Queue, Kind, Attempt, Payload, Group, Checkpoint, After, Steps, Callback json.RawMessage
	Key                                                                          json.RawMessage `json:"idempotency_key"`
}

// readOutcome returns the job's error. An entry that cannot be read is a failure, as its sender may not have meant done.
func readOutcome(entry json.RawMessage) (id string, result jobctx.Result, err error) {
	var o outcome
	decoder := json.NewDecoder(bytes.NewReader(entry))
	decoder.DisallowUnknownFields()
	unread := decoder.Decode(&o) // It goes on past a field that it refuses, so the id is read.
	if json.Unmarshal(o.ID, &id) != nil {
		id = string(o.ID) // A number, with all its digits.
	}
	fails := o.Error != nil
	snoozes := o.Snooze != nil
	switch {
	case unread != nil:
		err = fmt.Errorf("the job's outcome cannot be read (%.200s): %s", unread.Error(), batchForms)
	case !isGiven(o.ID):
		err = errors.New("the outcome has no id")
	case fails && snoozes, isGiven(o.Result) && (fails || snoozes), o.Permanent && !fails, snoozes && *o.Snooze < 0:
		err = errors.New("the job's outcome cannot be read: give one, with permanent only beside an error, and no negative snooze")
	case snoozes:
		err = jobs.Snooze(time.Duration(min(*o.Snooze, rules.LongestDelay.Seconds()) * float64(time.Second)))
	case fails:
		err = errors.New(cmp.Or(strings.TrimSpace(*o.Error), "the reply has an error with no text"))
		if o.Permanent {
			err = jobs.Permanent(err)
		}
	case isGiven(o.Result):
		result = jobctx.FromText(o.Result)
	}
	return id, result, err
}

func isGiven(value json.RawMessage) bool { return value != nil && string(value) != "null" }
