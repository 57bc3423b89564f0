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

func (t *Table) payloadSQL() string {
	payload := t.column(t.m.Payload)
	switch t.m.PayloadFormat {
	case mapping.PayloadJSON, mapping.PayloadText:
		return "coalesce(" + payload + "::text, 'null')"
	case mapping.PayloadBytes:
		return `coalesce('"' || replace(encode(` + payload + `, 'base64'), chr(10), '') || '"', 'null')`
	case mapping.PayloadRow:
	}
	return "to_jsonb(" + t.m.Table.SQL() + ".*)::text"
}

// storedPayloadSQL is the value that the payload is made from.
func (t *Table) storedPayloadSQL() string {
	if t.m.PayloadFormat == mapping.PayloadRow {
		return t.m.Table.SQL() + ".*"
	}
	return t.column(t.m.Payload)
}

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
	if life, _, _ := strings.Cut(c.Job.Life, "_"); life != "" && t.m.PayloadFormat != mapping.PayloadRow {
		c.Job.Life = life + "_" + checksum(c.Job.Payload)
	}
	if t.m.PayloadFormat == mapping.PayloadText && !json.Valid(c.Job.Payload) {
		c.Job.Payload, _ = json.Marshal(string(c.Job.Payload)) // A string always encodes.
	}
}

func (t *Table) Load(ctx context.Context, claimed []store.Claimed, most int) ([]store.Claimed, error) {
	loaded, err := store.LoadPayloads(ctx, t.db, t.settings(), t.queue, `SELECT `+t.payloadSQL()+` FROM `+t.m.Table.SQL()+`
		WHERE `+t.is("cq_id")+` AND coalesce(`+t.m.Status.ClaimedSQL()+`, false)`, claimed, most)
	for i := range loaded {
		t.deliver(&loaded[i])
	}
	if err != nil {
		return nil, err
	}
	return loaded, t.addCheckpoints(ctx, loaded)
}
