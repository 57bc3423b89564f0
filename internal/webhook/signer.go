// Package webhook holds what the HTTP handler and the alert channels share.
package webhook

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// A Signer sets the headers of Standard Webhooks, with a signature for each key. With none it leaves that header out.
type Signer []*standard.Webhook

// NewSigner takes the name and the value of a setting: any number of keys, with commas between them.
func NewSigner(setting, secret string) (signer Signer, err error) {
	keys := strings.FieldsFunc(strings.Join(strings.Fields(secret), ""), func(r rune) bool { return r == ',' })
	if len(keys) == 0 && secret != "" {
		return nil, errors.New(setting + " has no key" + howToMakeOne)
	}
	for i, text := range keys {
		key, err := standard.NewWebhook(text)
		if err != nil || text == "whsec_" {
			if len(keys) > 1 {
				setting = fmt.Sprintf("key %d of %s", i+1, setting)
			}
			return nil, errors.New(setting + " is not whsec_ and base64" + howToMakeOne)
		}
		signer = append(signer, key)
	}
	return signer, nil
}

const howToMakeOne = ": make one with `echo whsec_$(openssl rand -base64 32)`"

// Sign takes an id that is the same for each attempt at one message.
func (s Signer) Sign(header http.Header, id string, body []byte) error {
	now := time.Now()
	header.Set(standard.HeaderWebhookID, id)
	header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	var signatures []string
	for _, key := range s {
		signature, err := key.Sign(id, now, body)
		if err != nil {
			return err
		}
		signatures = append(signatures, signature)
	}
	if len(signatures) > 0 {
		header.Set(standard.HeaderWebhookSignature, strings.Join(signatures, " "))
	}
	return nil
}
