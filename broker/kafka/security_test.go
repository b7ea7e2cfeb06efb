package kafka_test

import (
	"context"
	"crypto/tls"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker/kafka"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// Every secret in these tests has this word in it, so one search finds a leak.
const (
	secretWord    = "sesame"
	password      = "open-" + secretWord
	wrongPassword = "shut-" + secretWord
	// SASLprep would change this one.
	scramPassword = "½ª, =" + secretWord
)

func login(mechanism config.SASLMechanism, password string) config.KafkaSASL {
	return config.KafkaSASL{Mechanism: mechanism, Username: "shop", Password: password}
}

func bearer(token string, err error) config.KafkaSASL {
	return config.KafkaSASL{Mechanism: config.SASLOAuthBearer, Token: func(context.Context) (config.KafkaToken, error) {
		return config.KafkaToken{Value: token}, err
	}}
}

func mutual(authority, client *testenv.Certificate) config.KafkaTLS {
	return config.KafkaTLS{CAFile: authority.CertFile, CertFile: client.CertFile, KeyFile: client.KeyFile}
}

// attempt is a way to connect, and what the logs say of it; "" if it works.
type attempt struct {
	brokers []string
	tls     config.KafkaTLS
	sasl    config.KafkaSASL
	says    string
}

// try sends an event through a forwarder to a handler, or sees both explain why not.
func (a attempt) try(t *testing.T, topic string) *service {
	s := newService(t, config.Kafka{Brokers: a.brokers, TLS: a.tls, SASL: a.sasl})
	s.publish(topic, "k", 1, 1)
	s.run(app.On(numbers(topic), list))
	if a.says == "" {
		s.applied(1)
	} else {
		s.logs(forwarderTrouble, a.says)
		s.logs(consumerTrouble, a.says)
		require.Equal(t, 1, s.count(topic, "INIT"))
	}
	require.NotContains(t, s.log.String(), secretWord)
	return s
}

const fakeTopic = "numbers"

func fakeBroker(t *testing.T, opts ...kfake.Opt) []string {
	return testenv.FakeKafka(t, append(opts, kfake.NumBrokers(1), kfake.SeedTopics(1, fakeTopic))...).Addrs
}

func serverTLS(t *testing.T, authority *testenv.Certificate, name string, clients tls.ClientAuthType) kfake.Opt {
	return kfake.TLS(&tls.Config{
		Certificates: []tls.Certificate{authority.Issue(t, name).TLS}, ClientAuth: clients, ClientCAs: authority.Pool(),
	})
}

func TestSecuredBrokerTakesTheRightCredentialsAndWrongOnesAreExplained(t *testing.T) {
	t.Parallel()
	authority, stranger := testenv.Authority(t), testenv.Authority(t)
	trusting := config.KafkaTLS{CAFile: authority.CertFile}
	withTLS := func(name string) []string { return fakeBroker(t, serverTLS(t, authority, name, tls.NoClientCert)) }
	withMutualTLS := func() []string {
		return fakeBroker(t, serverTLS(t, authority, "127.0.0.1", tls.RequireAndVerifyClientCert))
	}
	withSASL := func() []string {
		return fakeBroker(t, serverTLS(t, authority, "127.0.0.1", tls.NoClientCert), kfake.EnableSASL(), kfake.Superuser("PLAIN", "shop", password),
			kfake.Superuser("SCRAM-SHA-256", "shop", scramPassword), kfake.Superuser("SCRAM-SHA-512", "shop", scramPassword))
	}
	inMemory := &tls.Config{RootCAs: authority.Pool(), Certificates: []tls.Certificate{authority.Issue(t, "shop").TLS}}

	for name, a := range map[string]attempt{
		"mutual TLS":             {brokers: withMutualTLS(), tls: mutual(authority, authority.Issue(t, "shop"))},
		"certificates in memory": {brokers: withMutualTLS(), tls: config.KafkaTLS{Base: inMemory}},
		"a server name":          {brokers: withTLS("kafka.test"), tls: config.KafkaTLS{CAFile: authority.CertFile, ServerName: "kafka.test"}},
		"PLAIN":                  {brokers: withSASL(), tls: trusting, sasl: login("plain", password)},
		"SCRAM-SHA-256":          {brokers: withSASL(), tls: trusting, sasl: login(config.SASLScramSHA256, scramPassword)},
		"SCRAM-SHA-512":          {brokers: withSASL(), tls: trusting, sasl: login(" scram-sha-512\r", scramPassword)},

		"the system's authorities": {brokers: withTLS("127.0.0.1"), tls: config.KafkaTLS{Enabled: true}, says: "set TAILRACE_KAFKA_TLS_CA_FILE"},
		"another host's name":      {brokers: withTLS("kafka.test"), tls: trusting, says: "set TAILRACE_KAFKA_TLS_SERVER_NAME"},
		"TLS at the broker only":   {brokers: withTLS("127.0.0.1"), says: "set TAILRACE_KAFKA_TLS to true"},
		"a stranger's certificate": {brokers: withMutualTLS(), tls: mutual(authority, stranger.Issue(t, "shop")), says: "wants mutual TLS"},
		"a wrong password":         {brokers: withSASL(), tls: trusting, sasl: login(config.SASLPlain, wrongPassword), says: "check the username and password"},
		"no password":              {brokers: withSASL(), tls: trusting, says: "set TAILRACE_KAFKA_SASL_MECHANISM"},
		"another mechanism":        {brokers: withSASL(), tls: trusting, sasl: bearer(password, nil), says: "does not offer OAUTHBEARER"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a.try(t, fakeTopic)
		})
	}
}

func TestRenewedCertificateIsUsedWithoutARestart(t *testing.T) {
	t.Parallel()
	authority := testenv.Authority(t)
	stale, renewed := testenv.Authority(t).Issue(t, "shop"), authority.Issue(t, "shop")
	brokers := fakeBroker(t, serverTLS(t, authority, "127.0.0.1", tls.RequireAndVerifyClientCert))
	s := attempt{brokers: brokers, tls: mutual(authority, stale), says: "wants mutual TLS"}.try(t, fakeTopic)

	require.NoError(t, errors.Join(os.Rename(renewed.CertFile, stale.CertFile), os.Rename(renewed.KeyFile, stale.KeyFile)))
	s.applied(1)
}

func TestSecuritySettingsComeFromVariablesAndFiles(t *testing.T) {
	authority := testenv.Authority(t)
	client := authority.Issue(t, "shop")
	both, passwordFile := filepath.Join(t.TempDir(), "client.pem"), filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(both, []byte(client.KeyPEM+client.CertPEM), 0o600))
	require.NoError(t, os.WriteFile(passwordFile, []byte(scramPassword+"\r\n"), 0o600))
	for name, value := range map[string]string{
		"TLS_CA_FILE": `"` + authority.CertFile + `"`, "TLS_CERT_FILE": both, "TLS_KEY_FILE": both + " ", "TLS_SERVER_NAME": "kafka.test",
		"SASL_MECHANISM": "Scram-Sha-512", "SASL_USERNAME": "shop\r", "SASL_PASSWORD_FILE": passwordFile,
	} {
		t.Setenv("TAILRACE_KAFKA_"+name, value)
	}
	cfg, err := config.FromEnv()
	require.NoError(t, err)
	brokers := fakeBroker(t, serverTLS(t, authority, "kafka.test", tls.RequireAndVerifyClientCert),
		kfake.EnableSASL(), kfake.Superuser("SCRAM-SHA-512", "shop", scramPassword))
	attempt{brokers: brokers, tls: cfg.Kafka.TLS, sasl: cfg.Kafka.SASL}.try(t, fakeTopic)
}

func TestSecuritySettingsThatCannotWorkAreRefusedAtOnce(t *testing.T) {
	t.Parallel()
	authority := testenv.Authority(t)
	client := authority.Issue(t, "shop")
	for says, cfg := range map[string]config.Kafka{
		"CAFile) cannot be read: no such file": {TLS: config.KafkaTLS{CAFile: filepath.Join(t.TempDir(), "none")}},
		"CAFile) has no PEM certificate":       {TLS: config.KafkaTLS{CAFile: client.KeyFile}},
		"KeyFile) is not set":                  {TLS: config.KafkaTLS{CertFile: client.CertFile}},
		"CertFile) is not set":                 {TLS: config.KafkaTLS{KeyFile: client.KeyFile}},
		"give the path of a PEM file":          {TLS: config.KafkaTLS{CertFile: client.CertFile, KeyFile: client.KeyPEM}},
		"are not a pair":                       {TLS: config.KafkaTLS{CertFile: client.CertFile, KeyFile: authority.KeyFile}},
		"choose among none, PLAIN":             {SASL: login("GSSAPI", password)},
		"is none: set it to PLAIN":             {SASL: login("", password)},
		"set both":                             {SASL: login(config.SASLPlain, "")},
		"needs a token provider":               {SASL: config.KafkaSASL{Mechanism: config.SASLOAuthBearer}},
		"set it to OAUTHBEARER":                {SASL: config.KafkaSASL{Token: bearer(password, nil).Token}},
	} {
		cfg.Brokers = []string{"127.0.0.1:9092"} // New does not connect
		_, err := kafka.New(config.Config{Kafka: cfg})
		require.ErrorContains(t, err, says)
		require.NotRegexp(t, secretWord+"|BEGIN", err.Error())
	}
}
