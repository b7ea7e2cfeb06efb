//go:build kafka

package kafka_test

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/consume"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

// node is one Apache Kafka with a listener for each kind of security. It checks
// ACLs, and creates any topic that a client asks it to.
type node struct {
	*testenv.Broker
	server    *servers.Kafka
	admin     *kadm.Client
	authority *testenv.Certificate
}

func startNode(t *testing.T) *node {
	n := &node{authority: testenv.Authority(t)}
	own := n.authority.Issue(t, "127.0.0.1")
	const modules = "org.apache.kafka.common.security."
	plain := modules + `plain.PlainLoginModule required user_shop="` + password + `";`
	n.Broker, n.server = testenv.ApacheKafka(t, servers.KafkaConfig{
		Listeners: map[string]string{"TLS": "SSL", "MUTUAL": "SSL", "SASL": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT"},
		Properties: map[string]string{
			"ssl.keystore.type": "PEM", "ssl.keystore.key": own.KeyPEM, "ssl.keystore.certificate.chain": own.CertPEM,
			"ssl.truststore.type": "PEM", "ssl.truststore.certificates": n.authority.CertPEM,
			"listener.name.mutual.ssl.client.auth": "required",

			"listener.name.sasl.sasl.enabled.mechanisms":        "PLAIN,SCRAM-SHA-256,SCRAM-SHA-512,OAUTHBEARER",
			"listener.name.sasl.plain.sasl.jaas.config":         plain,
			"listener.name.sasl.scram-sha-256.sasl.jaas.config": modules + "scram.ScramLoginModule required;",
			"listener.name.sasl.scram-sha-512.sasl.jaas.config": modules + "scram.ScramLoginModule required;",
			"listener.name.sasl.oauthbearer.sasl.jaas.config":   modules + `oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
			"listener.name.clear.sasl.enabled.mechanisms":       "PLAIN",
			"listener.name.clear.plain.sasl.jaas.config":        plain,

			"authorizer.class.name":          "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
			"super.users":                    "User:ANONYMOUS",
			"allow.everyone.if.no.acl.found": "true",
			"auto.create.topics.enable":      "true",
		},
	})
	n.admin = kadm.NewClient(n.Client(t))
	for _, mechanism := range []kadm.ScramMechanism{kadm.ScramSha256, kadm.ScramSha512} {
		altered, err := n.admin.AlterUserSCRAMs(t.Context(), nil,
			[]kadm.UpsertSCRAM{{User: "shop", Mechanism: mechanism, Iterations: 4096, Password: scramPassword}})
		require.NoError(t, errors.Join(err, altered.Error()))
	}
	return n
}

func TestOnOneApacheKafkaNode(t *testing.T) {
	n := startNode(t)
	for name, test := range map[string]func(*testing.T){
		"right credentials work and wrong ones are explained":                 n.credentials,
		"a forbidden topic holds only itself until it is granted":             n.forbiddenTopic,
		"a keyless event on a compacted topic fails and holds nothing":        n.keylessOnCompacted,
		"a rebalance completes while a message keeps failing":                 n.rebalance,
		"a missing topic is not created though the broker would gladly do so": n.noSurpriseTopic,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t)
		})
	}
}

// unsignedToken is what Kafka's own OAUTHBEARER validator takes, until it expires.
func unsignedToken(life time.Duration) string {
	now, encode := time.Now(), base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub":"shop","iat":%d,"exp":%d}`, now.Add(-2*time.Hour).Unix(), now.Add(life).Unix())
	return encode([]byte(`{"alg":"none"}`)) + "." + encode(claims) + "."
}

func (n *node) credentials(t *testing.T) {
	at, stranger := n.server.ListenerAddrs, testenv.Authority(t)
	trusting := config.KafkaTLS{CAFile: n.authority.CertFile}
	overSASL := func(sasl config.KafkaSASL, says string) attempt { return attempt{at("SASL"), trusting, sasl, says} }
	expired := unsignedToken(-time.Hour)
	issuer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token": %q, "expires_in": 3600}`, unsignedToken(time.Hour))
	}))
	t.Cleanup(issuer.Close)
	issued := config.KafkaSASL{Mechanism: config.SASLOAuthBearer, TokenURL: issuer.URL, ClientID: "shop", ClientSecret: password, Extensions: []string{"pool=p"}}
	for name, a := range map[string]attempt{
		"TLS":               {brokers: at("TLS"), tls: trusting},
		"mutual TLS":        {brokers: at("MUTUAL"), tls: mutual(n.authority, n.authority.Issue(t, "shop"))},
		"SASL without TLS":  {brokers: at("CLEAR"), sasl: login(config.SASLPlain, password)},
		"PLAIN":             overSASL(login(config.SASLPlain, password), ""),
		"SCRAM-SHA-256":     overSASL(login(config.SASLScramSHA256, scramPassword), ""),
		"SCRAM-SHA-512":     overSASL(login(config.SASLScramSHA512, scramPassword), ""),
		"OAUTHBEARER":       overSASL(bearer(unsignedToken(time.Hour), nil), ""),
		"an issuer's token": overSASL(issued, ""),

		"a wrong authority":        {brokers: at("TLS"), tls: config.KafkaTLS{CAFile: stranger.CertFile}, says: "set TAILRACE_KAFKA_TLS_CA_FILE"},
		"TLS at the broker only":   {brokers: at("TLS"), says: "set TAILRACE_KAFKA_TLS to true"},
		"TLS at the client only":   {brokers: n.Addrs, tls: trusting, says: "if this listener has no TLS"},
		"no client certificate":    {brokers: at("MUTUAL"), tls: trusting, says: "wants mutual TLS"},
		"a stranger's certificate": {brokers: at("MUTUAL"), tls: mutual(n.authority, stranger.Issue(t, "shop")), says: "wants mutual TLS"},
		"SASL at the client only":  {brokers: n.Addrs, sasl: login(config.SASLPlain, password), says: "this listener has no SASL"},
		"another mechanism":        {brokers: at("CLEAR"), sasl: login(config.SASLScramSHA512, password), says: "does not offer SCRAM-SHA-512"},
		"SASL at the broker only":  overSASL(config.KafkaSASL{}, "set TAILRACE_KAFKA_SASL_MECHANISM"),
		"a wrong PLAIN password":   overSASL(login(config.SASLPlain, wrongPassword), "Invalid username or password"),
		"a wrong SCRAM password":   overSASL(login(config.SASLScramSHA512, wrongPassword), "invalid credentials"),
		"an expired token":         overSASL(bearer(expired, nil), "SASL Authentication failed"),
		"an empty token":           overSASL(bearer("", nil), "returned an empty token"),
		"a token provider's error": overSASL(bearer(password, errors.New("the issuer is down")), "the issuer is down"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			require.NotContains(t, a.try(t, n.Topic(t, 1)).log.String(), expired)
		})
	}
}

func (n *node) allow(t *testing.T, user, topic string) {
	created, err := n.admin.CreateACLs(t.Context(), kadm.NewACLs().Allow("User:"+user).AllowHosts("*").Topics(topic).
		ResourcePatternType(kadm.ACLPatternLiteral).Operations(kadm.OpRead, kadm.OpWrite))
	require.NoError(t, err)
	require.NoError(t, created[0].Err)
}

func (n *node) forbiddenTopic(t *testing.T) {
	// The ACL comes first, so a broker that knows the topic knows that it is forbidden.
	forbidden := n.Name(t, "forbidden")
	n.allow(t, "someone-else", forbidden)
	n.CreateTopic(t, forbidden, 1)
	open := n.Topic(t, 1)

	s := newService(t, config.Kafka{Brokers: n.server.ListenerAddrs("CLEAR"), SASL: login(config.SASLPlain, password)})
	s.publish(forbidden, "k", 3, 4)
	s.publish(open, "k", 1, 1)
	s.run(app.On(numbers(forbidden), list), app.On(numbers(open), list))
	s.logs(forwarderTrouble, forbidden, "grant this client access")
	s.logs(consumerTrouble, forbidden, "not authorized")
	s.publish(forbidden, "k", 5, 5)
	s.publish(open, "k", 2, 2)
	s.applied(1, 2)
	require.Equal(t, 3, s.count(forbidden, "INIT"))

	n.allow(t, "shop", forbidden)
	s.applied(1, 2, 3, 4, 5)
}

func (n *node) keylessOnCompacted(t *testing.T) {
	topic := n.Topic(t, 1, "cleanup.policy=compact")
	s := newService(t, config.Kafka{Brokers: n.Addrs})
	s.publish(topic, "k", 1, 2)
	s.publish(topic, "", 100, 101)
	s.publish(topic, "k", 3, 4)
	s.run(app.On(numbers(topic), list))
	s.await(topic, "FAILED", 2) // the first did not hold the second
	s.logs("the broker refuses an event", "takes no record without a key", "Compacted topic cannot accept")
	s.publish(topic, "k", 5, 5)
	s.applied(1, 2, 3, 4, 5)
}

func (n *node) rebalance(t *testing.T) {
	topic := n.Topic(t, 2)
	s := newService(t, config.Kafka{Brokers: n.Addrs})
	s.cfg.Service = n.Name(t, "service")
	var fixed atomic.Bool
	var attempts atomic.Int64
	route := app.On(numbers(topic), func(ctx context.Context, tx *app.Tx, number int) error {
		attempts.Add(1)
		if err := list(ctx, tx, number); err != nil || fixed.Load() {
			return err
		}
		return consume.ErrUnavailable // never parked, so the subscriber keeps resending it
	})
	s.publish(topic, "k", 1, 3)
	s.run(route)
	testenv.Eventually(t, "a redelivery", func() bool { return attempts.Load() >= 2 })

	s.run(route)
	testenv.Eventually(t, "a stable group of two", func() bool {
		groups, err := n.admin.DescribeGroups(t.Context(), s.cfg.Service+".list")
		group := groups[s.cfg.Service+".list"]
		return err == nil && group.State == "Stable" && len(group.Members) == 2
	})
	fixed.Store(true)
	s.publish(topic, "k", 4, 4)
	s.applied(1, 2, 3, 4)
}

func (n *node) noSurpriseTopic(t *testing.T) {
	missing, asked := n.Name(t, "missing"), n.Name(t, "asked")
	s := newService(t, config.Kafka{Brokers: n.Addrs})
	s.publish(missing, "k", 1, 2)
	s.run(app.On(numbers(missing), list))
	s.logs(forwarderTrouble, "create the topic")
	s.logs(consumerTrouble, "does not exist")

	// A topic that is asked for afterwards shows that the broker has had its chance.
	asker := n.Client(t, kgo.AllowAutoTopicCreation(), kgo.UnknownTopicRetries(-1), kgo.RecordDeliveryTimeout(time.Minute))
	require.NoError(t, asker.ProduceSync(t.Context(), &kgo.Record{Topic: asked}).FirstErr())
	topics, err := kadm.NewClient(n.Client(t)).ListTopics(t.Context())
	require.NoError(t, err)
	require.Contains(t, topics.Names(), asked)
	require.NotContains(t, topics.Names(), missing)

	n.CreateTopic(t, missing, 1)
	s.applied(1, 2)
}
