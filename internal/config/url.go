package config

import (
	"errors"
	"net/url"
	"strings"
)

// BaseURL reads a URL that paths are added to. It is nil if the setting is empty.
func BaseURL(name, value string) (*url.URL, error) {
	if value == "" {
		return nil, nil
	}
	parsed, err := url.Parse(strings.TrimRight(value, "/"))
	if err != nil || parsed.Scheme != "http" && parsed.Scheme != "https" || parsed.Host == "" ||
		parsed.User != nil || parsed.RawQuery+parsed.Fragment != "" {
		return nil, errors.New(name + " must be an http or https URL with no password or query, such as https://ops.example.com/canaryq")
	}
	return parsed, nil
}
