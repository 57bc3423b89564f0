package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/schollz/progressbar/v3"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/canaryq/canaryq/internal/operate/jobfile"
	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/text"
	"github.com/canaryq/canaryq/jobs"
)

func enqueueFile(cmd *cobra.Command, db *store.DB, path string, defaults jobs.Request, asJSON bool) error {
	file := os.Stdin
	if path != "-" {
		var err error
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
	}
	defer context.AfterFunc(cmd.Context(), func() { _ = file.Close() })()
	size := int64(-1)
	if info, err := file.Stat(); err == nil && info.Size() > 0 {
		size = info.Size()
	}
	bar := progressbar.NewOptions64(size, progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetDescription("enqueueing"), progressbar.OptionShowBytes(true),
		progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionClearOnFinish())

	var counts jobfile.Counts
	err := db.Tx(cmd.Context(), func(tx pgx.Tx) (err error) {
		counts, err = jobfile.Enqueue(cmd.Context(), tx, io.TeeReader(file, bar), defaults)
		return err
	})
	_ = bar.Finish()
	if err != nil {
		return err
	}
	said := "Enqueued " + text.Count(counts.Enqueued, "job") + "."
	if counts.Duplicates > 0 {
		said += fmt.Sprintf(" Left out %d whose unique key was taken, or that replaced a job by its debounce key.", counts.Duplicates)
	}
	return printResult(cmd, asJSON, counts, said)
}
