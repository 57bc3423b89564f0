// Package reader declares what the manual's Go examples take for granted in the reader's own program.
package reader

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/canaryq/canaryq/jobs"
	"github.com/canaryq/canaryq/worker"
)

type (
	WelcomeArgs struct{ User int64 }
	Document    struct{ ID int64 }
	Site        struct{ Pages []string }
	Order       struct{ ID int64 }
	Receipt     struct{ Order int64 }
	Topic       struct{ Name string }
	Summary     struct{}
	Findings    struct{}
)

var (
	Welcome   = jobs.Kind[WelcomeArgs]("welcome")
	Summarise = jobs.Kind[Document]("summarise")
	Research  = jobs.Kind[Topic]("research")
	Report    = jobs.Kind[struct{}]("report")

	sendWelcome    jobs.Func[WelcomeArgs]
	summariseBatch jobs.BatchFunc[Document]
)

var (
	ctx  context.Context
	err  error
	t    *testing.T
	tx   pgx.Tx
	pool *pgxpool.Pool

	id, databaseURL, word string
	cents, tokensUsed     int
	args                  Document
	requests              []jobs.Request
	settings              worker.Config
	w                     *worker.Worker

	handler, research, report, render jobs.Handler

	send        func(context.Context, int64) error
	fetch       func(context.Context, string) error
	publish     func(context.Context, []Findings) error
	summarise   func(context.Context, Document) (Summary, error)
	ask         func(ctx context.Context, prompt, key string) (string, error)
	askTheModel func(context.Context) (string, error)
	signUp      func(context.Context, pgx.Tx, string)

	summariseAll func(context.Context, []jobs.Item[Document]) ([]Summary, error)
)
