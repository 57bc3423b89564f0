package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/canaryq/canaryq/jobs"
)

// Agent's payload is a question.
var Agent = jobs.Kind[string]("agent")

const estimate = 1000 // Tokens for one call.

type agent struct{ provider string }

// run asks the model what to do, and uses the tools that it names, until it has an answer.
func (a agent) run(ctx context.Context, _ jobs.Job, question string) (string, error) {
	messages := []string{question}
	for {
		plan, err := a.think(ctx, messages)
		if err != nil {
			return "", err
		}
		if len(plan.Tools) == 0 {
			return publish(ctx, plan.Text)
		}
		findings, err := useTools(ctx, plan.Tools)
		if err != nil {
			return "", err
		}
		messages = append(messages, findings...)
	}
}

// think makes one call to the model, within the budget, and streams its words.
func (a agent) think(ctx context.Context, messages []string) (completion, error) {
	grant, err := jobs.Take(ctx, "tokens", "tokens", estimate)
	if err != nil {
		return completion{}, err
	}
	plan, err := jobs.Do(ctx, "think", func(ctx context.Context) (completion, error) {
		return complete(ctx, a.provider, jobs.StepKey(ctx), messages, func(word string) error { return jobs.Stream(ctx, word) })
	})
	if err != nil {
		return completion{}, err
	}
	return plan, grant.Correct(ctx, plan.Tokens)
}

// useTools runs them side by side. One that fails does not cut the others short, so their work is saved.
func useTools(ctx context.Context, topics []string) ([]string, error) {
	findings := make([]string, len(topics))
	var tools errgroup.Group
	for i, topic := range topics {
		tools.Go(func() (err error) {
			findings[i], err = jobs.Do(ctx, fmt.Sprint("search ", i, " ", topic), func(ctx context.Context) (string, error) {
				jobs.Logger(ctx).Info("searching", "topic", topic)
				return search(ctx, topic)
			})
			return err
		})
	}
	return findings, tools.Wait()
}

// publish holds no slot while it waits for a person.
func publish(ctx context.Context, answer string) (string, error) {
	approved, err := jobs.AwaitSignal[bool](ctx, "approval", 48*time.Hour)
	switch {
	case errors.Is(err, jobs.ErrNoSignal), err == nil && !approved:
		return "Withheld.", nil
	case err != nil:
		return "", err
	default:
		return answer, nil
	}
}
