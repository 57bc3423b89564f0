package webhook

import (
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/canaryq/canaryq/internal/testenv/variants"
)

func FuzzRetryAfterNeverTakesALongWaitForNone(f *testing.F) {
	variants.Add(f, "120", "0", "4294967296", "-1", "1.5", "Wed, 21 Oct 2099 07:28:00 GMT", "Sunday, 06-Nov-94 08:49:37 GMT", "Fri, 31 Dec 9999 23:59:59 GMT")
	f.Fuzz(func(t *testing.T, header string) {
		wait := RetryAfter(header)
		if date, err := http.ParseTime(header); err == nil && date.Year() > 2100 {
			require.Greater(t, wait, time.Hour)
		}
		if seconds, isNumber := new(big.Int).SetString(header, 10); isNumber && strings.Trim(header, "0123456789") == "" {
			if seconds.Cmp(big.NewInt(3600)) <= 0 {
				require.Equal(t, time.Duration(seconds.Int64())*time.Second, wait)
			} else {
				require.Greater(t, wait, time.Hour)
			}
		}
	})
}
