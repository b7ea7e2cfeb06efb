// Package config holds Tailrace's settings. The zero value of every field
// works, so a program sets only what it cares about, in Go or through
// [FromEnv]. Every part of Tailrace takes the same [Config].
//
// Releases add fields to these structs, and values to [Role], [Source] and the
// like, so name the fields in a literal.
package config

import (
	"errors"
	"log/slog"
	"slices"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/trace"
)

// Config is every setting of a process. [Config.Settings] describes each field
// and gives its default. Printed, logged or encoded, it and its parts hide their secrets.
type Config struct {
	// DatabaseURL is a PostgreSQL URL or a key=value connection string.
	DatabaseURL string
	// Schema is the PostgreSQL schema that holds Tailrace's tables.
	Schema string
	// Service names this service in ce_source and in consumer groups. Unset, it
	// is a name that the first migration made from the database's.
	Service string
	// Roles is what this process does. Unset, it publishes, and with a broker
	// it also forwards and consumes.
	Roles []Role
	// Source is how events get from the outbox to the broker.
	Source Source
	// MaxPayloadBytes is the largest payload that publishing accepts.
	MaxPayloadBytes int
	// ShutdownTimeout bounds the time from a cancelled context to Run's return.
	ShutdownTimeout time.Duration

	Kafka     Kafka
	RabbitMQ  RabbitMQ
	Forwarder Forwarder
	CDC       CDC
	Debezium  Debezium
	Handler   Handler
	Retention Retention
	Admin     Admin

	SchemaRegistry SchemaRegistry

	// Logger defaults to slog.Default().
	Logger *slog.Logger `json:"-"`
	// TracerProvider defaults to OpenTelemetry's global provider.
	TracerProvider trace.TracerProvider `json:"-"`
}

// Role is one kind of work that a process does.
type Role string

// The roles. Any process can publish; list RolePublisher alone for one that
// does nothing else.
const (
	RolePublisher Role = "publisher"
	RoleForwarder Role = "forwarder"
	RoleConsumer  Role = "consumer"
)

// Source is a way to get events from the outbox to the broker.
type Source string

// The sources.
const (
	SourcePolling  Source = "polling"
	SourceCDC      Source = "cdc"
	SourceDebezium Source = "debezium"
)

// Settings lists the settings that can be given as text, bound to c's fields,
// for a program that takes them from flags or from a file.
func (c *Config) Settings() []Setting {
	return slices.Concat(
		[]Setting{
			secretURL("DATABASE_URL", "DatabaseURL", &c.DatabaseURL,
				"PostgreSQL URL, such as postgres://user:password@host:5432/db", tidyDatabaseURL),
			schema("SCHEMA", "Schema", &c.Schema, "PostgreSQL schema that holds Tailrace's tables"),
			label("SERVICE", "Service", &c.Service,
				"the service's name in ce_source and consumer groups; unset, one made from the database's name"),
			choices("ROLES", "Roles", &c.Roles, []Role{RolePublisher, RoleForwarder, RoleConsumer},
				"what this process does; unset, all that its settings allow"),
			choice("SOURCE", "Source", &c.Source, []Source{SourcePolling, SourceCDC, SourceDebezium},
				"how events get from the outbox to the broker"),
			size("MAX_PAYLOAD_BYTES", "MaxPayloadBytes", &c.MaxPayloadBytes, 1_000_000, 32<<20,
				"largest payload that publishing accepts; keep it below the topics' max.message.bytes"),
			duration("SHUTDOWN_TIMEOUT", "ShutdownTimeout", &c.ShutdownTimeout, 25*time.Second, 100*time.Millisecond,
				"longest time from the stop signal to the exit"),
		},
		c.Kafka.settings(),
		c.RabbitMQ.settings(),
		c.Forwarder.settings(),
		c.captureSettings(),
		c.Handler.settings(),
		c.Retention.settings(),
		c.Admin.settings(),
		c.SchemaRegistry.settings(),
	)
}

// Resolve returns a copy of c with the defaults filled in, or a [*SettingError]
// for each bad setting. The public constructors call it themselves.
func (c Config) Resolve() (Config, error) {
	var errs []error
	for _, s := range c.Settings() {
		errs = append(errs, s.resolve())
	}
	if c.Logger == nil {
		c.Logger = slog.Default()
	}
	if c.TracerProvider == nil {
		c.TracerProvider = otel.GetTracerProvider()
	}
	return c, errors.Join(errs...)
}
