package memory

import (
	"context"
	"net/http"
	"time"
)

const (
	// streamBytes is the most of the budget that streams take, so that slow readers cannot shut out other calls.
	streamBytes = 48 << 20
	// A piece as small as a connection's own buffers is bounded with the connections, so slow readers cannot hold it back either.
	freeBytes = 8 << 10
	// lastWriteLimit is for a piece that is on its way as the stream is ended.
	lastWriteLimit = time.Second
)

// Send writes and flushes one piece of an answer that stays open. It returns [ErrFull] if that has no room, and has not called write then.
func Send(ctx context.Context, w http.ResponseWriter, size int, write func()) error {
	s := ctx.Value(shareKey{}).(*share)
	if size > freeBytes {
		if !s.budget.lend(answerCopies * size) {
			return ErrFull
		}
		defer s.budget.lend(-answerCopies * size)
	}
	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(time.Now().Add(transferLimit))
	defer context.AfterFunc(ctx, func() { _ = control.SetWriteDeadline(time.Now().Add(lastWriteLimit)) })()
	write()
	if s.refused { // The first piece found no room, and a 429 takes its place.
		return ErrFull
	}
	return control.Flush()
}

func (b *Budget) lend(bytes int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if bytes > 0 && (b.streaming+bytes > streamBytes || b.used+bytes > budgetBytes) {
		return false
	}
	b.streaming += bytes
	b.used += bytes
	return true
}

// InTurn runs a read for an answer that has begun, as one of the few that are at work.
func InTurn(ctx context.Context, read func() error) error {
	turn := share{budget: ctx.Value(shareKey{}).(*share).budget}
	if err := turn.beginRead(ctx); err != nil {
		return err
	}
	defer turn.endRead()
	return read()
}
