package memory_test

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/canaryq/canaryq/internal/server/memory"
)

// A client takes its answer only once it is ready.
type client struct {
	*httptest.ResponseRecorder
	ready <-chan struct{}
}

func (c client) Write(p []byte) (int, error) {
	<-c.ready
	return len(p), nil
}

// bounded returns a function that starts a request, and returns when that has gone as far as it can.
func bounded(handle http.HandlerFunc) func(r *http.Request, ready <-chan struct{}) *httptest.ResponseRecorder {
	handler := memory.NewBudget().Handler(handle, func(w http.ResponseWriter, _ error) { w.WriteHeader(http.StatusTooManyRequests) })
	return func(r *http.Request, ready <-chan struct{}) *httptest.ResponseRecorder {
		c := client{httptest.NewRecorder(), ready}
		c.Code = 0
		go handler.ServeHTTP(c, r)
		synctest.Wait()
		return c.ResponseRecorder
	}
}

func get(path string) *http.Request { return httptest.NewRequest(http.MethodGet, path, nil) }

func TestSlowReadersFillTheBudgetAndSmallRequestsGoOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := make([]byte, 4<<20)
		call := bounded(func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/large" {
				_, _ = w.Write(large)
			}
			_, _ = io.Copy(io.Discard, r.Body)
		})
		ready := make(chan struct{})
		var sending int
		for sending < 100 && call(get("/large"), ready).Code == http.StatusOK {
			sending++
		}
		assert.Equal(t, 14, sending)
		assert.Equal(t, "1", call(get("/large"), ready).Header().Get("Retry-After"))

		upload := bytes.NewReader(large)
		assert.Equal(t, http.StatusTooManyRequests, call(httptest.NewRequest(http.MethodPost, "/", upload), ready).Code)
		assert.Zero(t, upload.Len(), "a refused body is read to its end")
		assert.Equal(t, http.StatusOK, call(httptest.NewRequest(http.MethodPost, "/", strings.NewReader("{}")), ready).Code)

		close(ready)
		synctest.Wait()
		assert.Equal(t, http.StatusOK, call(httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(make([]byte, 16<<20))), ready).Code)
	})
}

func TestReadsTakeTurnsAndAWaitGivesUpItsOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish := make(chan struct{})
		call := bounded(func(_ http.ResponseWriter, r *http.Request) {
			switch r.URL.Path {
			case "/slow":
				<-finish
			case "/wait":
				assert.NoError(t, memory.Idle(r.Context(), func() error {
					<-finish
					return nil
				}))
			}
		})
		for range 100 {
			call(get("/wait"), finish)
		}
		assert.Equal(t, http.StatusOK, call(get("/"), finish).Code)

		for range 8 {
			call(get("/slow"), finish)
		}
		assert.Equal(t, http.StatusOK, call(httptest.NewRequest(http.MethodPost, "/", nil), finish).Code, "producers do not wait for readers")
		refused := call(get("/"), finish)
		time.Sleep(21 * time.Second)
		synctest.Wait()
		assert.Equal(t, http.StatusTooManyRequests, refused.Code)

		queued := call(get("/"), finish)
		assert.Zero(t, queued.Code)
		close(finish)
		synctest.Wait()
		assert.Equal(t, http.StatusOK, queued.Code)
	})
}

func TestSlowStreamsTakeOnlyTheirPartOfTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		large := make([]byte, 4<<20)
		call := bounded(func(w http.ResponseWriter, r *http.Request) {
			piece := large
			switch r.URL.Path {
			case "/answer":
				_, _ = w.Write(large)
				return
			case "/word":
				piece = large[:100]
			}
			write := func() {
				_, _ = w.Write(piece[:1])
				_, _ = w.Write(piece[1:])
			}
			if memory.Send(r.Context(), w, len(piece), write) != nil {
				w.WriteHeader(http.StatusInsufficientStorage)
			}
		})
		ready := make(chan struct{})
		var sending int
		for sending < 100 && call(get("/page"), ready).Code == http.StatusOK {
			sending++
		}
		assert.Equal(t, 4, sending)
		assert.Equal(t, http.StatusOK, call(get("/word"), ready).Code)
		assert.Equal(t, http.StatusOK, call(get("/answer"), ready).Code)
		close(ready)
		synctest.Wait()
		assert.Equal(t, http.StatusOK, call(get("/page"), ready).Code)
	})
}
