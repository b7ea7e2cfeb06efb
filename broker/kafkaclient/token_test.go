package kafkaclient

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
)

// bearer returns what sarama is given for each connection, under these flags.
func bearer(t *testing.T, flags map[string]string) func() (string, error) {
	cfg := config.Config{Kafka: config.Kafka{Brokers: []string{"127.0.0.1:9092"}, SASL: config.KafkaSASL{Mechanism: "oauthbearer"}}}
	for _, s := range cfg.Settings() {
		require.NoError(t, s.Set(flags[s.Flag()]))
	}
	cfg, err := cfg.Resolve()
	require.NoError(t, err)
	client, err := New(cfg.Kafka)
	require.NoError(t, err)
	return func() (string, error) {
		token, err := client.Config(t.Context()).Net.SASL.TokenProvider.Token()
		if err != nil {
			return "", err
		}
		return fmt.Sprint(token.Token, token.Extensions), nil
	}
}

func TestTokenFileIsReadForEachConnection(t *testing.T) {
	path := filepath.Join(t.TempDir(), "token")
	next := bearer(t, map[string]string{"kafka-sasl-token-file": path, "kafka-sasl-extensions": "logicalCluster=lkc-1, pool=p"})
	_, err := next()
	require.ErrorContains(t, err, "TAILRACE_KAFKA_SASL_TOKEN_FILE")
	for _, token := range []string{"first", "renewed"} {
		require.NoError(t, os.WriteFile(path, []byte("\ufeff"+token+"\r\n"), 0o600))
		got, err := next()
		require.NoError(t, err)
		require.Equal(t, token+"map[logicalCluster:lkc-1 pool:p]", got)
	}
}

func TestIssuersTokenIsKeptUntilItExpires(t *testing.T) {
	var issued atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if id, secret, _ := r.BasicAuth(); id != "shop" || secret != "sesame" ||
			r.FormValue("grant_type") != "client_credentials" || r.FormValue("scope") != "kafka write" {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprint(w, `{"error": "invalid_client", "error_description": "not-sesame is wrong"}`)
			return
		}
		n := issued.Add(1)
		fmt.Fprintf(w, `{"access_token": "t%d", "expires_in": %d}`, n, []int{0, 1, 3600}[n-1])
	}))
	defer server.Close()
	flags := map[string]string{
		"kafka-sasl-token-url": server.URL, "kafka-sasl-client-id": "shop", "kafka-sasl-client-secret": "sesame", "kafka-sasl-scope": "kafka, write",
	}
	next := bearer(t, flags)
	for _, want := range []string{"t1", "t2", "t3", "t3"} {
		got, err := next()
		require.NoError(t, err)
		require.Equal(t, want+"map[]", got)
	}

	flags["kafka-sasl-client-secret"] = "not-sesame"
	next = bearer(t, flags)
	_, err := next()
	require.ErrorContains(t, err, `401 "invalid_client"`)
	require.NotContains(t, err.Error(), "sesame")
}

func TestTokenSettingsThatCannotWorkAreRefused(t *testing.T) {
	const issuer = "https://issuer.example/token"
	for want, sasl := range map[string]config.KafkaSASL{
		"only one":              {Mechanism: config.SASLOAuthBearer, TokenFile: "f", TokenURL: issuer},
		"set both":              {Mechanism: config.SASLOAuthBearer, TokenURL: issuer, ClientID: "shop"},
		"no issuer":             {Mechanism: config.SASLOAuthBearer, TokenFile: "f", ClientID: "shop"},
		"set it to OAUTHBEARER": {Mechanism: config.SASLNone, TokenFile: "f"},
	} {
		require.ErrorContains(t, checkSASL(sasl), want)
	}
}
