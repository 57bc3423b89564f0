package main

import (
	"context"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"go.temporal.io/sdk/client"

	"github.com/canaryq/canaryq/internal/operate"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/xslices"
	"github.com/canaryq/canaryq/starter"
)

// A call is one run of a command that prints data. It connects to a server only when that is asked for.
type call struct {
	ctx      context.Context
	args     []string
	asJSON   bool
	queue    string
	db       *store.DB
	temporal client.Client
}

// printing gives a command --json, and has it print what run returns.
func printing(command *cobra.Command, run func(*call) (output, error)) *cobra.Command {
	var c call
	command.Flags().BoolVar(&c.asJSON, "json", false, "print JSON")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		c.ctx = cmd.Context()
		c.args = xslices.Map(args, strings.TrimSpace)
		defer c.close()
		out, err := run(&c)
		if err != nil {
			return err
		}
		return out.print(os.Stdout, c.asJSON)
	}
	return command
}

// onQueue is [printing] for the one configured queue, in a migrated database.
func onQueue(command *cobra.Command, run func(*call) (output, error)) *cobra.Command {
	return printing(command, func(c *call) (out output, err error) {
		if c.queue, err = oneQueue(); err != nil {
			return out, err
		}
		if _, err = c.database(c.ctx); err != nil {
			return out, err
		}
		return run(c)
	})
}

func (c *call) database(ctx context.Context) (_ *store.DB, err error) {
	if c.db == nil {
		if c.db, _, err = openDatabase(ctx); err != nil {
			return nil, err
		}
	}
	return c.db, c.db.CheckSchema(ctx)
}

// servers reaches a queue through whichever server answers.
func (c *call) servers(queue string) operate.Queue {
	return operate.Queue{Name: queue, Database: c.database, Temporal: func(ctx context.Context) (_ *starter.Queue, err error) {
		if c.temporal == nil {
			c.temporal, err = starter.Dial(ctx)
		}
		return starter.New(c.temporal, queue), err
	}}
}

func (c *call) close() {
	if c.db != nil {
		c.db.Close()
	}
	if c.temporal != nil {
		c.temporal.Close()
	}
}
