package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/jobs"
)

var (
	researchJob = jobs.Kind[question]("research")
	reportJob   = jobs.Kind[struct{}]("report")
)

type question struct {
	Topic string `json:"topic"`
}

// findings are a research job's checkpoint, and in the end its result.
type findings struct {
	Topic string   `json:"topic"`
	Notes []string `json:"notes"`
}

const turns = 3

type researcher struct{ provider string }

// research makes one call each time that it runs. A rate limit counts the starts
// of jobs, so this way it counts every call.
func (r researcher) research(ctx context.Context, job jobs.Job, q question) (findings, error) {
	found := findings{Topic: q.Topic}
	if job.Checkpoint != nil {
		if err := json.Unmarshal(job.Checkpoint, &found); err != nil {
			return found, jobs.Permanent(err)
		}
	}
	note, err := r.complete(ctx, q.Topic, len(found.Notes)+1)
	if err != nil {
		return found, err // The retry goes on from the checkpoint.
	}
	found.Notes = append(found.Notes, note)
	if len(found.Notes) == turns {
		return found, nil
	}
	if err := jobs.SaveCheckpoint(ctx, found); err != nil {
		return found, err
	}
	return found, jobs.Snooze(0) // Back into the line, at no cost in attempts.
}

func (r researcher) complete(ctx context.Context, topic string, turn int) (string, error) {
	query := url.Values{"topic": {topic}, "turn": {strconv.Itoa(turn)}}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.provider+"?"+query.Encode(), nil)
	if err != nil {
		return "", err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", jobs.Unavailable(err)
	}
	defer response.Body.Close()
	refusal := fmt.Errorf("the provider answered %s", response.Status)
	switch response.StatusCode {
	case http.StatusOK:
		var answer completion
		err := json.NewDecoder(response.Body).Decode(&answer)
		return answer.Text, err
	case http.StatusTooManyRequests:
		return "", jobs.Throttled(refusal, 0)
	default:
		return "", refusal
	}
}

// writeReport runs once every research job is done.
func writeReport(_ context.Context, job jobs.Job, _ struct{}) (string, error) {
	all, err := jobs.Results[findings](job)
	if err != nil {
		return "", err
	}
	var report strings.Builder
	fmt.Fprintf(&report, "Report for %s\n", job.Group)
	for _, found := range all {
		fmt.Fprintf(&report, "- %s: %s\n", found.Topic, strings.Join(found.Notes, "; "))
	}
	return report.String(), nil
}
