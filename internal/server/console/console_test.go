package console

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestBrowsersShareAnAnswerForLongerIfItWasSlow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cache
		var failure error
		loads, takes := 0, time.Millisecond
		ctx := context.WithValue(t.Context(), timerKey{}, true)
		ask := func() int {
			answer, _ := cached(ctx, &c, "key", func(context.Context) (int, error) {
				time.Sleep(takes)
				loads++
				return loads, failure
			})
			return answer
		}
		var browsers sync.WaitGroup
		for range 10 {
			browsers.Go(func() { assert.Equal(t, 1, ask()) })
		}
		browsers.Wait()

		takes = 80 * time.Millisecond
		time.Sleep(1100 * time.Millisecond)
		assert.Equal(t, 2, ask())
		time.Sleep(7 * time.Second)
		assert.Equal(t, 2, ask())
		ctx = t.Context()
		assert.Equal(t, 3, ask(), "a person does not wait as long as a timer")

		c.clear()
		failure = errors.New("the database is away")
		assert.Equal(t, 4, ask())
		assert.Equal(t, 5, ask(), "an error is not kept")
	})
}

func TestTheCacheKeepsOnlySoManyAnswers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cache
		kept := func() (n int) {
			for i := range 2 * maxCached {
				_, _ = cached(t.Context(), &c, strconv.Itoa(i), func(context.Context) (int, error) { return i, nil })
			}
			for range c.answers.Range {
				n++
			}
			return n
		}
		assert.Equal(t, maxCached, kept())
		time.Sleep(2 * maxCacheAge)
		assert.Equal(t, maxCached, kept(), "answers that expire make room")
	})
}

func TestADocumentIsIndentedAndBounded(t *testing.T) {
	laidOut := func(d *document) string {
		var out strings.Builder
		for _, p := range d.Pieces {
			out.WriteString(p.Text)
		}
		return out.String()
	}
	value := map[string][]any{`a": \`: {"{,}", 1.5, nil, map[string]int{}, []int{1}}}
	compact, err := json.Marshal(value)
	require.NoError(t, err)
	indented, err := json.MarshalIndent(value, "", "  ")
	require.NoError(t, err)
	assert.Equal(t, string(indented), laidOut(newDocument(compact)))

	for _, large := range []string{strings.Repeat("[", 500_000) + strings.Repeat("]", 500_000), `"` + strings.Repeat("é", 500_000) + `"`} {
		d := newDocument([]byte(large))
		assert.True(t, d.Cut)
		assert.Less(t, len(laidOut(d)), 300_000)
	}
}

func TestAFiltersTimesMayBeInDays(t *testing.T) {
	now := time.Now()
	search, err := filter{Since: "2d", Until: "1D"}.search(now)
	require.NoError(t, err)
	assert.Equal(t, []time.Time{now.Add(-48 * time.Hour), now.Add(-24 * time.Hour)}, []time.Time{search.Since, search.Until})
}

func TestOnlyAFixsSQLIsSetApart(t *testing.T) {
	assert.Equal(t, advice{Sentences: []string{"Run as the table's owner:"}, Paste: "GRANT SELECT ON jobs TO w;\nALTER ROLE w BYPASSRLS;"},
		newAdvice("Run as the table's owner:\nGRANT SELECT ON jobs TO w;\nALTER ROLE w BYPASSRLS;"))
	assert.Empty(t, newAdvice("If the name is mistyped, run `canaryq jobs cancel --all`.").Paste, "out of its sentence, it would read as the fix")
}
