package api

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/canaryq/canaryq/internal/engine/rules"
	"github.com/canaryq/canaryq/internal/handlers/callback"
	"github.com/canaryq/canaryq/internal/handlers/jobctx"
	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/jobs"
)

// CallbackReport is what a callback is told. With no error, snooze, progress or call, the job is done.
type CallbackReport struct {
	RunCall

	Result    json.RawMessage `json:"result,omitempty" doc:"Makes the job done, with any JSON up to 1 MiB"`
	Error     *string         `json:"error,omitempty" doc:"Fails the attempt"`
	Permanent bool            `json:"permanent,omitempty" doc:"With an error, makes the job dead at once"`
	Snooze    *float64        `json:"snooze,omitempty" minimum:"0" doc:"Runs the job again in so many seconds, and uses no attempt"`
	Progress  json.RawMessage `json:"progress,omitempty" doc:"Any JSON up to 4 KiB. Alone, it leaves the job running"`
}

type callbackInput struct {
	Ticket  string `path:"ticket"`
	RawBody []byte `contentType:"application/json"`
}

// CallbackAnswer says what the report was taken for.
type CallbackAnswer struct {
	Recorded  string          `json:"recorded" enum:"done,error,snooze,progress,step,sleep,wait,spawn,take,correct,checkpoint,log,stream,heartbeat"`
	Output    json.RawMessage `json:"output,omitempty" doc:"That of a step, or of a wait that is over"`
	Suspended bool            `json:"suspended,omitempty" doc:"The attempt is over, and the job is delivered again when the wait is"`
	Full      bool            `json:"full,omitempty" doc:"The logs or the stream have reached their cap"`
}

func (a *api) callbackRoute() {
	const path = callback.Path + "{ticket}"
	route(a, huma.Operation{
		OperationID: "callback", Method: http.MethodPost, Path: path, Tags: []string{"jobs"},
		Summary:      "Save a step of a running job, suspend it, or report its outcome",
		Description:  "The URL is the job's `callback`. It needs no token, and is good for one attempt: after that the answer is 410.",
		MaxBodyBytes: jobctx.MaxText, BodyReadTimeout: requestLimit, SkipValidateBody: true,
	}, func(ctx context.Context, input *callbackInput) (CallbackAnswer, error) {
		report, recorded, err := readReport(input.RawBody)
		if err != nil {
			return CallbackAnswer{}, err
		}
		response, err := a.Callback(ctx, input.Ticket, report)
		return CallbackAnswer{recorded, response.Output, response.Suspended, response.Full}, err
	})
	a.describeBody(path, a.schemaOf(reflect.TypeFor[CallbackReport]()))
}

// readReport refuses whatever might not have been meant as a success.
func readReport(body []byte) (report operate.Report, recorded string, err error) {
	const forms = `send {"result": …}, {"error": "…"}, {"snooze": SECONDS}, {"progress": …}, or a call such as {"step": …}`
	var sent *CallbackReport
	decoder := json.NewDecoder(bytes.NewReader(bytes.TrimPrefix(body, []byte("\uFEFF"))))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&sent); err != nil {
		return report, "", refusal.Invalid.Errorf("%s: %.200s", forms, withoutGoTypes(err))
	}
	if _, err := decoder.Token(); sent == nil || !errors.Is(err, io.EOF) {
		return report, "", refusal.Invalid.Errorf("%s, as one JSON object", forms)
	}
	has := func(value json.RawMessage) bool { return value != nil && string(value) != "null" }
	fails := sent.Error != nil
	snoozes := sent.Snooze != nil
	switch calls := sent.count(); {
	case calls > 1, calls == 1 && (fails || snoozes || sent.Permanent || sent.Result != nil || sent.Progress != nil):
		return report, "", refusal.Invalid.Errorf("%s: one at a time", forms)
	case calls == 1:
		return sent.read()
	case namesACall(body):
		return report, "", refusal.Invalid.Errorf("%s: a call cannot be null", forms)
	case fails && snoozes, has(sent.Result) && (fails || snoozes), sent.Permanent && !fails, snoozes && *sent.Snooze < 0:
		return report, "", refusal.Invalid.Errorf(
			"%s: one outcome, with permanent only beside an error, and no negative snooze", forms)
	case fails:
		failure := cmp.Or(strings.TrimSpace(*sent.Error), "the callback was told of an error with no text")
		return operate.Report{Reply: &store.Reply{Error: failure, Permanent: sent.Permanent}}, "error", nil
	case snoozes:
		snooze := time.Duration(min(*sent.Snooze, rules.LongestDelay.Seconds()) * float64(time.Second))
		return operate.Report{Reply: &store.Reply{Snooze: snooze}}, "snooze", nil
	case has(sent.Result):
		return operate.Report{Result: jobctx.FromText(sent.Result)}, "done", nil
	case sent.Progress == nil:
		return report, "done", nil
	}
	report.Progress = jobctx.FromText(sent.Progress).JSON
	if report.Progress == nil || len(report.Progress) > jobs.MaxProgress {
		return report, "", refusal.TooLarge.Errorf("progress is at most 4 KiB of JSON in UTF-8")
	}
	return report, "progress", nil
}

func withoutGoTypes(err error) string {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return strings.TrimPrefix(err.Error(), "json: ")
	}
	return fmt.Sprintf("%s cannot be a JSON %s", cmp.Or(strings.TrimPrefix(wrong.Field, "RunCall."), "the body"), wrong.Value)
}

// namesACall keeps a call whose value is null from passing for a success.
func namesACall(body []byte) bool {
	var keys map[string]json.RawMessage
	_ = json.Unmarshal(bytes.TrimPrefix(body, []byte("\uFEFF")), &keys) // It has been read once.
	for key := range keys {
		if !slices.Contains([]string{"result", "error", "permanent", "snooze", "progress"}, strings.ToLower(key)) {
			return true
		}
	}
	return false
}

// compact takes JSON that has been read once. A value that was left out is null.
func compact(value json.RawMessage) json.RawMessage {
	var compacted bytes.Buffer
	if json.Compact(&compacted, value) != nil {
		return json.RawMessage("null")
	}
	return compacted.Bytes()
}
