// Package webhook holds what the HTTP handler and the alert channels share.
package webhook

import (
	"errors"
	"net/http"
	"strconv"
	"time"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

// A Signer sets the headers of Standard Webhooks. The zero value leaves out the signature.
type Signer struct{ key *standard.Webhook }

// NewSigner takes the name and the value of a setting, which may be empty.
func NewSigner(setting, secret string) (Signer, error) {
	if secret == "" {
		return Signer{}, nil
	}
	key, err := standard.NewWebhook(secret)
	if err != nil {
		return Signer{}, errors.New(setting + " is not whsec_ and base64: make one with `echo whsec_$(openssl rand -base64 32)`")
	}
	return Signer{key}, nil
}

// Sign takes an id that is the same for each attempt at one message.
func (s Signer) Sign(header http.Header, id string, body []byte) error {
	now := time.Now()
	header.Set(standard.HeaderWebhookID, id)
	header.Set(standard.HeaderWebhookTimestamp, strconv.FormatInt(now.Unix(), 10))
	if s.key == nil {
		return nil
	}
	signature, err := s.key.Sign(id, now, body)
	header.Set(standard.HeaderWebhookSignature, signature)
	return err
}
