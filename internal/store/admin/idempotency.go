package admin

import (
	"bytes"
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/canaryq/canaryq/internal/refusal"
	"github.com/canaryq/canaryq/internal/store"
)

// Once runs enqueue unless the key has been seen, and otherwise returns the ids
// that it gave then. The key and the jobs commit together, and a concurrent
// repeat waits for the first. The digest tells a repeat from a reuse.
func Once(
	ctx context.Context, tx pgx.Tx, key string, digest []byte, enqueue func() ([]string, error),
) (ids []string, repeated bool, err error) {
	var first []byte
	err = tx.QueryRow(ctx, `INSERT INTO canaryq.idempotency_keys AS k (key, digest) VALUES ($1, $2)
		ON CONFLICT (key) DO UPDATE SET digest = k.digest RETURNING digest, ids::text[]`, key, digest).Scan(&first, &ids)
	switch {
	case err != nil:
		return nil, false, err
	case !bytes.Equal(first, digest):
		return nil, false, refusal.Invalid.Errorf(
			"this Idempotency-Key was used for other jobs, so nothing was enqueued: give each request its own key")
	case ids != nil:
		return ids, true, nil
	}
	ids, err = enqueue()
	if err == nil {
		_, err = tx.Exec(ctx, `UPDATE canaryq.idempotency_keys SET ids = $2::text[]::bigint[] WHERE key = $1`, key, ids)
	}
	return ids, false, err
}

// ForgetOldKeys removes one batch of the idempotency keys that are past their time, and reports whether there may be more.
func ForgetOldKeys(ctx context.Context, db *store.DB) (more bool, err error) {
	err = db.SQL(`WITH gone AS (DELETE FROM canaryq.idempotency_keys WHERE ctid = ANY (ARRAY(
			SELECT ctid FROM canaryq.idempotency_keys WHERE used_at < now() - interval '24 hours' LIMIT @limit FOR UPDATE SKIP LOCKED))
		RETURNING 1)
		SELECT count(*) = @limit FROM gone`, store.Args{"limit": store.UpkeepBatch}).ScanRow(ctx, &more)
	return more, err
}
