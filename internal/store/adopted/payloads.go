package adopted

import (
	"context"
	"encoding/json"
	"hash/crc32"
	"strconv"
	"strings"

	"github.com/canaryq/canaryq/internal/store"
	"github.com/canaryq/canaryq/internal/store/mapping"
)

// nameLife adds to a lease's life what marks this row. A lease outlasts a row
// that is replaced while it waits for a retry, and the new row is a new job.
func nameLife(life int64, kind, born string) string {
	return store.LifeName(life) + "-" + checksum([]byte(kind+" "+born))
}

func checksum(data []byte) string { return strconv.FormatUint(uint64(crc32.ChecksumIEEE(data)), 36) }

// deliver completes a job whose payload has been read.
func (t *Table) deliver(c *store.Claimed) {
	if c.Unloaded {
		return
	}
	// A whole row changes with every attempt, so it cannot mark a life.
	life, _, _ := strings.Cut(c.Job.Life, "_")
	if life != "" && t.m.PayloadFormat != mapping.PayloadRow {
		c.Job.Life = life + "_" + checksum(c.Job.Payload)
	}
	if t.m.PayloadFormat == mapping.PayloadText && !json.Valid(c.Job.Payload) {
		c.Job.Payload, _ = json.Marshal(string(c.Job.Payload)) // A string always encodes.
	}
}

// Load gives each job the checkpoint and the steps of its life.
func (t *Table) Load(ctx context.Context, claimed []store.Claimed, most int) ([]store.Claimed, error) {
	return t.LoadWith(ctx, claimed, most, func(c *store.Claimed, checkpointLife []byte, runLife string) error {
		t.deliver(c)
		if string(checkpointLife) != c.Job.Life {
			c.Job.Checkpoint = nil
		}
		if runLife != store.RunLife(c.Job.Life) {
			c.Job.Steps = nil
		}
		c.Size += len(c.Job.Checkpoint)
		return nil
	})
}
