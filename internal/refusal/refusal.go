// Package refusal marks an error with its kind, from which the API takes its status and a command its exit code.
package refusal

import (
	"errors"
	"fmt"
	"net/http"
)

// A Kind classifies an error for the caller. Its value is the HTTP status.
type Kind int

// The kinds.
const (
	Malformed   Kind = http.StatusBadRequest
	Forbidden   Kind = http.StatusForbidden
	Missing     Kind = http.StatusNotFound
	Conflict    Kind = http.StatusConflict
	Gone        Kind = http.StatusGone
	TooLarge    Kind = http.StatusRequestEntityTooLarge
	Invalid     Kind = http.StatusUnprocessableEntity
	Busy        Kind = http.StatusTooManyRequests
	Unavailable Kind = http.StatusServiceUnavailable
)

type markedError struct {
	error
	kind Kind
}

func (e markedError) Unwrap() error { return e.error }

// Errorf returns an error of this kind, in words that the caller may read.
func (k Kind) Errorf(format string, args ...any) error {
	return markedError{fmt.Errorf(format, args...), k}
}

// KindOf is zero for an error that is no refusal.
func KindOf(err error) Kind {
	marked, _ := errors.AsType[markedError](err)
	return marked.kind
}
