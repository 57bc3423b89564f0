package jobs_test

import (
	"context"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/jobs"
)

func assertArrivesIntact[T any](t *testing.T, payload string) {
	t.Helper()
	var arrived []byte
	handler := jobs.Typed(func(_ context.Context, _ jobs.Job, args T) (err error) {
		arrived, err = json.Marshal(args)
		return err
	})
	require.NoError(t, handler(t.Context(), jobs.Job{Payload: []byte(payload)}))
	assert.Equal(t, payload, string(arrived))
}

func TestLargeIntegersArriveIntactInAnyType(t *testing.T) {
	t.Parallel()
	type tree[T any] struct {
		Next  *tree[T]
		Value T
	}
	type embedded struct{ Value any }
	const large = "9007199254740993"
	assertArrivesIntact[any](t, large)
	assertArrivesIntact[tree[int64]](t, `{"Next":{"Next":null,"Value":`+large+`},"Value":1}`)
	assertArrivesIntact[tree[any]](t, `{"Next":{"Next":null,"Value":`+large+`},"Value":1}`)
	assertArrivesIntact[struct{ embedded }](t, `{"Value":`+large+`}`)
	assertArrivesIntact[*[]map[string][1]any](t, `[{"a":[`+large+`]}]`)
}

func TestAPayloadThatDoesNotFitIsPermanent(t *testing.T) {
	t.Parallel()
	for _, handler := range []jobs.Handler{
		jobs.Typed(func(context.Context, jobs.Job, []int) error { return nil }),
		jobs.Typed(func(context.Context, jobs.Job, []any) error { return nil }),
	} {
		assert.ErrorIs(t, handler(t.Context(), jobs.Job{Payload: []byte(`{}`)}), jobs.ErrPermanent)
	}
}

func TestWhatFollowsOnePayloadNeverReachesTheNextJob(t *testing.T) {
	var got []int
	handler := jobs.Typed(func(_ context.Context, _ jobs.Job, n int) error {
		got = append(got, n)
		return nil
	})
	for _, payload := range []string{"1 2", "3", `"four"`, "5", "[6", "7"} {
		_ = handler(t.Context(), jobs.Job{Payload: []byte(payload)})
	}
	assert.Equal(t, []int{1, 3, 5, 7}, got)
}
