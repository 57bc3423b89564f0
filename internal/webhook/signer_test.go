package webhook

import (
	"net/http"
	"testing"

	standard "github.com/standard-webhooks/standard-webhooks/libraries/go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const oldKey, newKey = "whsec_b2xkIGtleSBvZiBzb21lIGxlbmd0aCBoZXJl", "whsec_bmV3IGtleSBvZiBzb21lIGxlbmd0aCBoZXJl"

func TestEitherOfTwoKeysVerifiesARequest(t *testing.T) {
	for _, secret := range []string{oldKey + "," + newKey, " " + newKey + " ,\r\n" + oldKey + ",\n"} {
		signer, err := NewSigner("SECRET", secret)
		require.NoError(t, err)
		header := http.Header{}
		require.NoError(t, signer.Sign(header, "id", []byte("{}")))
		for _, key := range []string{oldKey, newKey} {
			verifier, err := standard.NewWebhook(key)
			require.NoError(t, err)
			assert.NoError(t, verifier.Verify([]byte("{}"), header))
		}
	}
}

func TestABadKeyIsNamedAndNotShown(t *testing.T) {
	for secret, want := range map[string]string{oldKey + ",hunter2!": "key 2 of SECRET", ",": "SECRET has no key", "whsec_": "SECRET is not"} {
		_, err := NewSigner("SECRET", secret)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}
