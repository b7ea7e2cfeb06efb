package config

import (
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"regexp"
)

// KafkaTLS is how connections to Kafka are encrypted. Setting any field turns
// TLS on. The files are read for each new connection, so a renewed certificate
// needs no restart.
type KafkaTLS struct {
	// Enabled turns TLS on where no other field is needed.
	Enabled bool
	// CAFile holds the PEM certificates to trust, in place of the system's.
	CAFile string
	// CertFile and KeyFile hold this client's PEM certificate chain and its
	// unencrypted key, for mutual TLS. They may be one file.
	CertFile, KeyFile string
	// ServerName is the name that brokers' certificates must have. Unset, it is
	// the host of each broker's address.
	ServerName string
	// Base holds anything else, such as certificates that are in memory. The
	// fields above apply to a copy of it.
	Base *tls.Config `json:"-"`
}

// KafkaSASL is how a client proves who it is to Kafka.
type KafkaSASL struct {
	Mechanism SASLMechanism
	// Username and Password are for PLAIN and SCRAM.
	Username, Password string
	// Token is for OAUTHBEARER. It is called for each new connection, and when a
	// broker ends a session, from several goroutines at once. It should keep a
	// token until that is about to expire. Its error is logged.
	Token func(ctx context.Context) (KafkaToken, error) `json:"-"`
	// TokenFile takes the place of Token. It is read for each new connection.
	TokenFile string
	// TokenURL takes the place of Token too. It is an OAuth issuer's endpoint, which
	// gives tokens for ClientID, ClientSecret and the optional Scope.
	TokenURL, ClientID, ClientSecret, Scope string
	// Extensions go with every token, each as name=value.
	Extensions []string
}

// KafkaToken is a credential for OAUTHBEARER.
type KafkaToken struct {
	Value string
	// Extensions go with it, for providers that ask for some.
	Extensions map[string]string
}

// SASLMechanism is a way to authenticate.
type SASLMechanism string

// The mechanisms, by Kafka's names.
const (
	SASLNone        SASLMechanism = "none"
	SASLPlain       SASLMechanism = "PLAIN"
	SASLScramSHA256 SASLMechanism = "SCRAM-SHA-256"
	SASLScramSHA512 SASLMechanism = "SCRAM-SHA-512"
	SASLOAuthBearer SASLMechanism = "OAUTHBEARER"
)

func (k *Kafka) securitySettings() []Setting {
	return []Setting{
		toggle("KAFKA_TLS", "Kafka.TLS.Enabled", &k.TLS.Enabled, "connect with TLS; any other TLS setting also turns it on"),
		verbatim("KAFKA_TLS_CA_FILE", "Kafka.TLS.CAFile", &k.TLS.CAFile, "PEM file of the authorities to trust; unset, the system's"),
		verbatim("KAFKA_TLS_CERT_FILE", "Kafka.TLS.CertFile", &k.TLS.CertFile, "PEM file of this client's certificate, for mutual TLS"),
		verbatim("KAFKA_TLS_KEY_FILE", "Kafka.TLS.KeyFile", &k.TLS.KeyFile, "PEM file of that certificate's key, not encrypted"),
		verbatim("KAFKA_TLS_SERVER_NAME", "Kafka.TLS.ServerName", &k.TLS.ServerName,
			"name that brokers' certificates must have; unset, each broker's host"),
		choice("KAFKA_SASL_MECHANISM", "Kafka.SASL.Mechanism", &k.SASL.Mechanism,
			[]SASLMechanism{SASLNone, SASLPlain, SASLScramSHA256, SASLScramSHA512, SASLOAuthBearer}, "how to authenticate"),
		verbatim("KAFKA_SASL_USERNAME", "Kafka.SASL.Username", &k.SASL.Username, "user for PLAIN and SCRAM"),
		password("KAFKA_SASL_PASSWORD", "Kafka.SASL.Password", &k.SASL.Password, "password for PLAIN and SCRAM"),
		verbatim("KAFKA_SASL_TOKEN_FILE", "Kafka.SASL.TokenFile", &k.SASL.TokenFile, "file of a token for OAUTHBEARER, read for each new connection"),
		plain("KAFKA_SASL_TOKEN_URL", "Kafka.SASL.TokenURL", &k.SASL.TokenURL, "OAuth endpoint that issues tokens for OAUTHBEARER", checkTokenURL),
		verbatim("KAFKA_SASL_CLIENT_ID", "Kafka.SASL.ClientID", &k.SASL.ClientID, "client id for that endpoint"),
		password("KAFKA_SASL_CLIENT_SECRET", "Kafka.SASL.ClientSecret", &k.SASL.ClientSecret, "client secret for that endpoint"),
		verbatim("KAFKA_SASL_SCOPE", "Kafka.SASL.Scope", &k.SASL.Scope, "scopes to ask that endpoint for"),
		list("KAFKA_SASL_EXTENSIONS", "Kafka.SASL.Extensions", &k.SASL.Extensions, "SASL extensions for OAUTHBEARER, as name=value,…", checkExtension),
	}
}

func checkTokenURL(s string) (string, error) {
	u, err := url.Parse(s)
	if s != "" && (err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" || u.User != nil) {
		return s, errors.New("write it as https://host/path, with no user or password")
	}
	return s, nil
}

// extension is the form in RFC 7628.
var extension = regexp.MustCompile(`^[A-Za-z]+=[!-~]+$`)

func checkExtension(s string) (string, error) {
	if !extension.MatchString(s) {
		return s, errors.New("write each as name=value, with only letters in the name, such as logicalCluster=lkc-123")
	}
	return s, nil
}
