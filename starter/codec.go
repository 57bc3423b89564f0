package starter

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
)

// A discreetCodec keeps the codec server's URL, which may hold a key, out of errors.
type discreetCodec struct{ remote converter.PayloadCodec }

func (c discreetCodec) Encode(payloads []*common.Payload) ([]*common.Payload, error) {
	payloads, err := c.remote.Encode(payloads)
	return payloads, codecError(err)
}

func (c discreetCodec) Decode(payloads []*common.Payload) ([]*common.Payload, error) {
	payloads, err := c.remote.Decode(payloads)
	return payloads, codecError(err)
}

// codecError drops err itself: it quotes the URL, or the server's reply, which may do so too.
func codecError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the codec server of TEMPORAL_CODEC_ENDPOINT %s", codecTrouble(err))
}

func codecTrouble(err error) string {
	if errors.As(err, new(*net.OpError)) {
		return "cannot be reached"
	}
	if errors.As(err, new(*url.Error)) {
		return "cannot be used: check the URL, and the server's certificate"
	}
	for code := http.StatusCreated; code <= http.StatusNetworkAuthenticationRequired; code++ {
		if status := http.StatusText(code); status != "" && strings.HasPrefix(err.Error(), status+": ") {
			return fmt.Sprintf("answered %d %s", code, status)
		}
	}
	return "gave an answer that cannot be read"
}
