package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"
)

// A completion is an answer, or else the topics to search for.
type completion struct {
	Text   string   `json:"text"`
	Tools  []string `json:"tools"`
	Tokens int      `json:"tokens"`
}

// startProvider stands in for a model's API. It sends a completion word by word, and fails its second call.
func startProvider() *httptest.Server {
	var calls atomic.Int32
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var messages []string
		if json.NewDecoder(r.Body).Decode(&messages) != nil || calls.Add(1) == 2 {
			http.Error(w, "overloaded", http.StatusInternalServerError)
			return
		}
		fmt.Printf("The model is called with %d messages.\n", len(messages))
		reply := completion{Text: "I will look these up.", Tools: strings.Fields(messages[0])}
		if len(messages) > 1 {
			reply = completion{Text: strings.Join(messages[1:], " ")}
		}
		for word := range strings.SplitAfterSeq(reply.Text, " ") {
			_ = json.NewEncoder(w).Encode(completion{Text: word, Tokens: 10})
			_ = http.NewResponseController(w).Flush()
			time.Sleep(20 * time.Millisecond)
		}
		_ = json.NewEncoder(w).Encode(completion{Tools: reply.Tools})
	}))
}

// complete is the provider's client. It passes each word to heard as that comes.
func complete(ctx context.Context, url, key string, messages []string, heard func(string) error) (whole completion, err error) {
	body, _ := json.Marshal(messages) // Strings always encode.
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return whole, err
	}
	request.Header.Set("Idempotency-Key", key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return whole, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return whole, fmt.Errorf("the provider answered %s", response.Status)
	}
	for parts := json.NewDecoder(response.Body); ; {
		var part completion
		if err := parts.Decode(&part); err != nil {
			return whole, err
		}
		if part.Text == "" {
			whole.Tools = part.Tools
			return whole, nil
		}
		whole.Text += part.Text
		whole.Tokens += part.Tokens
		if err := heard(part.Text); err != nil {
			return whole, err
		}
	}
}

// search stands in for a tool.
func search(ctx context.Context, topic string) (string, error) {
	fmt.Printf("The tool is called for %s.\n", topic)
	select {
	case <-time.After(200 * time.Millisecond):
		return "Some " + topic + " sing.", nil
	case <-ctx.Done():
		return "", context.Cause(ctx)
	}
}
