package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/IBM/sarama"
	"github.com/xdg-go/scram"

	"github.com/tailrace-go/tailrace/config"
)

// checkSASL refuses credentials that the mechanism would lack or ignore.
func checkSASL(cfg config.KafkaSASL) error {
	const mechanism = "TAILRACE_KAFKA_SASL_MECHANISM (Config.Kafka.SASL.Mechanism)"
	byToken := cfg.Mechanism == config.SASLOAuthBearer
	byPassword := !byToken && cfg.Mechanism != config.SASLNone
	switch {
	case !byToken && (cfg.Token != nil || cfg.TokenFile+cfg.TokenURL+cfg.ClientID+cfg.ClientSecret+cfg.Scope != "" || len(cfg.Extensions) > 0):
		return fmt.Errorf("there are settings for Kafka tokens, but %s is %s: set it to OAUTHBEARER", mechanism, cfg.Mechanism)
	case byPassword && (cfg.Username == "" || cfg.Password == ""):
		return fmt.Errorf("%s is %s: set both TAILRACE_KAFKA_SASL_USERNAME and TAILRACE_KAFKA_SASL_PASSWORD", mechanism, cfg.Mechanism)
	case !byPassword && (cfg.Username != "" || cfg.Password != ""):
		return fmt.Errorf("there is a Kafka username or password, but %s is %s: set it to PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512",
			mechanism, cfg.Mechanism)
	case byToken:
		return checkTokenSource(cfg)
	}
	return nil
}

func applySASL(c *sarama.Config, d dialer) {
	cfg := d.cfg.SASL
	if cfg.Mechanism == config.SASLNone {
		return
	}
	sasl := &c.Net.SASL
	sasl.Enable, sasl.Mechanism = true, sarama.SASLMechanism(cfg.Mechanism)
	sasl.User, sasl.Password = cfg.Username, cfg.Password
	switch cfg.Mechanism {
	case config.SASLScramSHA256:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA256} }
	case config.SASLScramSHA512:
		sasl.SCRAMClientGeneratorFunc = func() sarama.SCRAMClient { return &scramClient{hash: scram.SHA512} }
	case config.SASLOAuthBearer:
		sasl.TokenProvider = tokenProvider(d)
	}
}

type scramClient struct {
	hash scram.HashGeneratorFcn
	*scram.ClientConversation
}

// Begin skips SASLprep, as Kafka does. With it, a password that normalises to
// other characters would never match.
func (c *scramClient) Begin(user, password, authzID string) error {
	client, err := c.hash.NewClientUnprepped(user, password, authzID)
	if err != nil {
		return err
	}
	c.ClientConversation = client.NewConversation()
	return nil
}

// tokenProvider gives the user's function the bounds of a connection attempt.
type tokenProvider dialer

func (p tokenProvider) Token() (*sarama.AccessToken, error) {
	ctx, cancel := context.WithTimeout(p.life, p.cfg.Timeout)
	defer cancel()
	token, err := p.cfg.SASL.Token(ctx)
	if err != nil {
		return nil, fmt.Errorf("the token provider failed: %w", err)
	}
	if token.Value == "" {
		return nil, errors.New("the token provider returned an empty token")
	}
	extensions := map[string]string{}
	for _, pair := range p.cfg.SASL.Extensions {
		name, value, _ := strings.Cut(pair, "=")
		extensions[name] = value
	}
	maps.Copy(extensions, token.Extensions)
	return &sarama.AccessToken{Token: token.Value, Extensions: extensions}, nil
}
