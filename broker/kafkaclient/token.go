package kafkaclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/text"
)

// tokenFunc is the type of config.KafkaSASL.Token.
type tokenFunc = func(context.Context) (config.KafkaToken, error)

// checkTokenSource refuses settings for OAUTHBEARER that give no token, or two.
func checkTokenSource(cfg config.KafkaSASL) error {
	sources := 0
	for _, set := range []bool{cfg.Token != nil, cfg.TokenFile != "", cfg.TokenURL != ""} {
		if set {
			sources++
		}
	}
	switch {
	case sources != 1:
		return errors.New("OAUTHBEARER needs a token provider, and only one: " +
			"set TAILRACE_KAFKA_SASL_TOKEN_URL, TAILRACE_KAFKA_SASL_TOKEN_FILE or, in Go, Config.Kafka.SASL.Token")
	case cfg.TokenURL != "" && (cfg.ClientID == "" || cfg.ClientSecret == ""):
		return errors.New("TAILRACE_KAFKA_SASL_TOKEN_URL is set: set both TAILRACE_KAFKA_SASL_CLIENT_ID and TAILRACE_KAFKA_SASL_CLIENT_SECRET")
	case cfg.TokenURL == "" && cfg.ClientID+cfg.ClientSecret+cfg.Scope != "":
		return errors.New("there is a client id, client secret or scope for Kafka, but no issuer to give it to: set TAILRACE_KAFKA_SASL_TOKEN_URL")
	}
	return nil
}

// tokenSource returns the provider that checked settings describe, or nil.
func tokenSource(cfg config.KafkaSASL) tokenFunc {
	switch {
	case cfg.TokenFile != "":
		return func(context.Context) (config.KafkaToken, error) { return readToken(cfg.TokenFile) }
	case cfg.TokenURL != "":
		return newIssuer(cfg).token
	}
	return cfg.Token
}

// readToken reads the file each time, since something else renews it.
func readToken(path string) (config.KafkaToken, error) {
	content, err := os.ReadFile(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err // without the path, which may be the token itself by mistake
	}
	if err != nil {
		return config.KafkaToken{}, fmt.Errorf("read the file that TAILRACE_KAFKA_SASL_TOKEN_FILE names: %w", err)
	}
	return config.KafkaToken{Value: string(bytes.TrimSpace(bytes.TrimPrefix(content, []byte("\ufeff"))))}, nil
}

// issuer gets tokens by OAuth's client credentials grant.
type issuer struct {
	grant clientcredentials.Config
	// last holds the latest token. To take it is to lock, in a way that a context can end.
	last chan *oauth2.Token
}

func newIssuer(cfg config.KafkaSASL) *issuer {
	i := &issuer{last: make(chan *oauth2.Token, 1), grant: clientcredentials.Config{
		TokenURL: cfg.TokenURL, ClientID: cfg.ClientID, ClientSecret: cfg.ClientSecret,
		Scopes: strings.Fields(strings.ReplaceAll(cfg.Scope, ",", " ")),
	}}
	i.last <- nil
	return i
}

func (i *issuer) token(ctx context.Context) (config.KafkaToken, error) {
	var last *oauth2.Token
	select {
	case last = <-i.last:
		defer func() { i.last <- last }()
	case <-ctx.Done():
		return config.KafkaToken{}, ctx.Err()
	}
	// One with no stated expiry would be kept for ever.
	if !last.Valid() || last.Expiry.IsZero() {
		fresh, err := i.grant.Token(ctx)
		if err != nil {
			return config.KafkaToken{}, fmt.Errorf("ask TAILRACE_KAFKA_SASL_TOKEN_URL: %w", withoutSecrets(err))
		}
		last = fresh
	}
	return config.KafkaToken{Value: last.AccessToken}, nil
}

// withoutSecrets leaves out the issuer's answer and its URL. Either can quote a secret.
func withoutSecrets(err error) error {
	if refusal, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		return fmt.Errorf("it answered %d %q: check the client id, the client secret and the scope",
			refusal.Response.StatusCode, text.Clip(refusal.ErrorCode, 40))
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	return err
}
