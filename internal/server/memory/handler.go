package memory

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"time"
)

const (
	// transferLimit bounds how long a slow client holds the room of its answer, or sends a body that was refused.
	transferLimit = time.Minute
	// mostDiscarded is more than the largest body that any call takes.
	mostDiscarded = 32 << 20
)

// Handler runs next within the budget. refuse writes the body of a 429 in place of next's answer.
func (b *Budget) Handler(next http.Handler, refuse func(http.ResponseWriter, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if b.serve(next, w, r) {
			return
		}
		// A client that is still sending would see its connection reset, and no answer.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(transferLimit))
		_, _ = io.CopyN(io.Discard, r.Body, mostDiscarded)
		w.Header().Del("Content-Disposition")
		w.Header().Del("Content-Length")
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("Retry-After", RetryAfter)
		refuse(w, ErrFull)
	})
}

// serve reports false if the request found no room. Nothing has been written then.
func (b *Budget) serve(next http.Handler, w http.ResponseWriter, r *http.Request) bool {
	s := &share{budget: b}
	defer s.giveBack()
	isRead := r.Method == http.MethodGet || r.Method == http.MethodHead
	if isRead && s.beginRead(r.Context()) != nil {
		return false
	}
	counted := r.WithContext(context.WithValue(r.Context(), shareKey{}, s))
	counted.Body = body{r.Body, s}
	a := &answer{ResponseWriter: w, share: s, isRead: isRead}
	next.ServeHTTP(a, counted)
	return a.begin(0)
}

// A body takes its room as it arrives, so a length that is only announced takes none.
type body struct {
	io.Reader
	share *share
}

func (b body) Read(p []byte) (int, error) {
	n, err := b.Reader.Read(p)
	if n > 0 && b.share.take(bodyCopies*n) != nil {
		return 0, ErrFull
	}
	return n, err
}

// Close leaves that to the server, since the rest may have to be discarded.
func (body) Close() error { return nil }

// An answer holds its status back until it is known to have room. It is written in one piece, or else through [Send].
type answer struct {
	http.ResponseWriter
	share  *share
	isRead bool // Any other answer is small, and must not be lost once the change is made.
	status int
	begun  bool
}

func (a *answer) Unwrap() http.ResponseWriter { return a.ResponseWriter }

func (a *answer) WriteHeader(status int) { a.status = status }

func (a *answer) Write(p []byte) (int, error) {
	if !a.begin(len(p)) {
		return len(p), nil // The 429 takes its place.
	}
	return a.ResponseWriter.Write(p)
}

// begin sends the status, unless the request has found no room.
func (a *answer) begin(size int) bool {
	if a.begun {
		return true
	}
	if a.share.refused || a.isRead && a.share.take(answerCopies*size) != nil {
		return false
	}
	a.begun = true
	a.share.endRead()
	if a.status == http.StatusTooManyRequests {
		a.Header().Set("Retry-After", RetryAfter)
	}
	_ = http.NewResponseController(a.ResponseWriter).SetWriteDeadline(time.Now().Add(transferLimit))
	a.ResponseWriter.WriteHeader(cmp.Or(a.status, http.StatusOK))
	return true
}
