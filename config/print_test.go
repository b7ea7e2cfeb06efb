package config_test

import (
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"encoding/xml"
	"fmt"
	"log/slog"
	"reflect"
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
)

const secret = "hunter2-hunter2-hunter2"

// withSecrets has the secret in every setting that is marked as one, so a new
// secret setting is tested without a change here.
func withSecrets() *config.Config {
	cfg := &config.Config{Service: "shop"}
	for _, s := range cfg.Settings() {
		if s.Secret {
			field := reflect.ValueOf(cfg).Elem()
			for name := range strings.SplitSeq(s.Field, ".") {
				field = field.FieldByName(name)
			}
			field.SetString(secret)
		}
	}
	cfg.Kafka.TLS.Base = &tls.Config{Certificates: []tls.Certificate{{PrivateKey: ed25519.PrivateKey(secret)}}}
	return cfg
}

// parts returns a struct and those within it, by value and by pointer.
func parts(v reflect.Value) []any {
	all := []any{v.Interface(), v.Addr().Interface()}
	for i := range v.NumField() {
		if v.Field(i).Kind() == reflect.Struct {
			all = append(all, parts(v.Field(i))...)
		}
	}
	return all
}

func everyPrintOf(value any) string {
	var out strings.Builder
	for _, verb := range strings.Fields("%v %+v %#v %s %q %x %X %d %t %10.200v") {
		fmt.Fprintf(&out, verb+"\n", value)
	}
	slog.New(slog.NewTextHandler(&out, nil)).Info("", "value", value)
	slog.New(slog.NewJSONHandler(&out, nil)).Info("", "value", value)
	// What an encoder wrote before it gave up counts too.
	_ = json.NewEncoder(&out).Encode(value)
	encoder := xml.NewEncoder(&out)
	_ = encoder.Encode(value)
	_ = encoder.Flush()
	_ = template.Must(template.New("").Parse("{{.}}")).Execute(&out, value)
	return out.String()
}

func TestNoWayOfPrintingShowsASecret(t *testing.T) {
	cfg := withSecrets()
	type Embedding struct{ config.Config }
	type Holding struct{ Part any }
	values := append(parts(reflect.ValueOf(cfg).Elem()), cfg.Settings(), Embedding{*cfg},
		config.KafkaToken{Value: secret, Extensions: map[string]string{"key": secret}})
	asNumbers := strings.Trim(fmt.Sprintf("%d", []byte(secret)), "[]")
	for _, value := range values {
		for _, form := range []any{value, Holding{value}, &Holding{value}, []any{value}, map[string]any{"part": value}} {
			printed := strings.ToLower(everyPrintOf(form))
			for _, spelling := range []string{secret, fmt.Sprintf("%x", secret), asNumbers} {
				require.NotContains(t, printed, spelling, "%T in %T", value, form)
			}
		}
	}
	require.Equal(t, secret, cfg.DatabaseURL, "printing changes nothing")
}

func TestPrintedConfigShowsTheRestAndWhichSecretsAreSet(t *testing.T) {
	cfg := config.Config{Service: "shop", DatabaseURL: secret, RabbitMQ: config.RabbitMQ{Queues: []string{"a:b"}}}
	require.Contains(t, fmt.Sprintf("%+v", cfg), "DatabaseURL:[hidden] Schema: Service:shop")
	require.Contains(t, fmt.Sprintf("%+v", cfg), "RabbitMQ:{URL: Timeout:0s Queues:[a:b]}")
	encoded, err := json.Marshal(cfg)
	require.NoError(t, err)
	require.Contains(t, string(encoded), `"DatabaseURL":"[hidden]","Schema":"","Service":"shop"`)
}

func TestSecretsCanStillBeReadFromJSON(t *testing.T) {
	var cfg config.Config
	require.NoError(t, json.Unmarshal([]byte(`{"DatabaseURL": "host=db", "Kafka": {"SASL": {"Password": "p"}}}`), &cfg))
	require.Equal(t, [2]string{"host=db", "p"}, [2]string{cfg.DatabaseURL, cfg.Kafka.SASL.Password})
}
