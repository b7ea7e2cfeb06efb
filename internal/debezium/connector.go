// Package debezium configures Debezium's connector for an outbox, and hands the
// outbox over to it and back.
package debezium

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"strconv"
	"strings"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/header"
	"github.com/tailrace-go/tailrace/internal/store"
)

// PasswordVariable is where the worker finds the database's password: in its own
// environment, through the configuration provider named env.
const PasswordVariable = "TAILRACE_DEBEZIUM_PASSWORD"

// SeqHeader stands in for ce_sequence, which must sort as text. The router cannot
// pad a number.
const SeqHeader = "tailrace_seq"

// headerColumns pairs a column of the outbox with a header. The first makes an
// event's inbox identity the same from every source.
var headerColumns = [][2]string{
	{"id", header.UUID},
	{"id", header.ID},
	{"event_type", header.Type},
	{"event_type", header.Name},
	{"source", header.Source},
	{"created_at", header.Time},
	{"content_type", header.ContentType},
	{"aggregate_type", header.AggregateType},
	{"correlation_id", header.CorrelationID},
	{"causation_id", header.CausationID},
	{"traceparent", header.Traceparent},
	{"seq", SeqHeader},
	{"headers", header.Packed},
}

// Connector is the body that Kafka Connect takes at POST /connectors.
type Connector struct {
	Name   string            `json:"name"`
	Config map[string]string `json:"config"`
}

// Slot is the name of the connector and of its slot, for a resolved cfg.
func Slot(cfg config.Config) string {
	const suffix, most = "_debezium", 63
	return cmp.Or(cfg.Debezium.Slot, cfg.Schema[:min(len(cfg.Schema), most-len(suffix))]+suffix)
}

// NewConnector returns the connector for cfg's outbox. It has no password, and
// needs no connection. Here and in the rest of the package, cfg must be resolved.
func NewConnector(cfg config.Config) (Connector, error) {
	settings, err := databaseSettings(cfg)
	if err != nil {
		return Connector{}, err
	}
	slot, table := Slot(cfg), regexp.QuoteMeta(cfg.Schema+".outbox_events")
	placements := make([]string, len(headerColumns))
	for i, pair := range headerColumns {
		placements[i] = pair[0] + ":header:" + pair[1]
	}
	maps.Copy(settings, map[string]string{
		"connector.class":    "io.debezium.connector.postgresql.PostgresConnector",
		"tasks.max":          "1",
		"topic.prefix":       slot,
		"table.include.list": table,

		// Tailrace makes the publication and the slot, and sends what precedes them.
		"plugin.name":                 "pgoutput",
		"slot.name":                   slot,
		"publication.name":            store.Publication(string(config.SourceDebezium), cfg.Schema),
		"publication.autocreate.mode": "disabled",
		"snapshot.mode":               "no_data",
		"database.initial.statements": store.AdmitConnector(cfg.Schema, slot),
		// Offsets left by an earlier connector of this name lie before the slot.
		"offset.mismatch.strategy": "trust_slot",

		// The slot's word moves events to history, so the driver must not confirm by itself.
		"lsn.flush.mode": "connector",
		// The slot moves only with a commit in its stream, so the heartbeat makes one.
		"heartbeat.interval.ms":       "1000",
		"heartbeat.action.query":      store.NotingHeartbeat(cfg.Schema),
		"message.prefix.exclude.list": ".*",
		// A missing topic, the heartbeats' included, would stop every other.
		"topic.creation.default.partitions":         "-1",
		"topic.creation.default.replication.factor": "-1",

		"transforms": "version,versionheader,outbox",

		// ce_specversion is 1.0 where there is a type, and null otherwise. That is what
		// masking the type gives. It goes by way of the row's key, which the router replaces.
		"message.key.columns":                table + ":event_type",
		"predicates":                         "event",
		"predicates.event.type":              "org.apache.kafka.connect.transforms.predicates.TopicNameMatches",
		"predicates.event.pattern":           slot + `\.` + table,
		"transforms.version.predicate":       "event",
		"transforms.version.type":            "org.apache.kafka.connect.transforms.MaskField$Key",
		"transforms.version.fields":          "event_type",
		"transforms.version.replacement":     "1.0",
		"transforms.versionheader.predicate": "event",
		"transforms.versionheader.type":      "org.apache.kafka.connect.transforms.HeaderFrom$Key",
		"transforms.versionheader.fields":    "event_type",
		"transforms.versionheader.headers":   header.SpecVersion,
		"transforms.versionheader.operation": "copy",

		"transforms.outbox.type":                              "io.debezium.transforms.outbox.EventRouter",
		"transforms.outbox.route.by.field":                    "topic",
		"transforms.outbox.route.topic.replacement":           "${routedByValue}",
		"transforms.outbox.table.field.event.key":             "aggregate_id",
		"transforms.outbox.table.fields.additional.placement": strings.Join(placements, ","),
		"extended.headers.enabled":                            "false",

		"binary.handling.mode": "bytes",
		"key.converter":        "org.apache.kafka.connect.storage.StringConverter",
		"header.converter":     "org.apache.kafka.connect.storage.StringConverter",
		"value.converter":      "io.debezium.converters.BinaryDataConverter",
		// For heartbeats, which are not bytes.
		"value.converter.delegate.converter.type":                "org.apache.kafka.connect.json.JsonConverter",
		"value.converter.delegate.converter.type.schemas.enable": "false",

		// On a worker without it, Debezium can confirm a position past a record that
		// Kafka has yet to take. With this, Kafka Connect refuses the connector there.
		"exactly.once.support": "required",

		"producer.override.acks":               "all",
		"producer.override.enable.idempotence": "true",
		"producer.override.max.request.size":   strconv.Itoa(cfg.MaxPayloadBytes + headroomBytes),
		// By default only the number of queued events is bounded.
		"max.queue.size.in.bytes": strconv.Itoa(64 << 20),
	})
	return Connector{Name: slot, Config: settings}, nil
}

// headroomBytes is for a record's key and headers.
const headroomBytes = 128 << 10

// databaseSettings leads the connector where a replication stream of Tailrace's
// own would go.
func databaseSettings(cfg config.Config) (map[string]string, error) {
	setting, databaseURL := "TAILRACE_DATABASE_URL", cfg.DatabaseURL
	if cfg.CDC.DatabaseURL != "" {
		setting, databaseURL = "TAILRACE_CDC_DATABASE_URL", cfg.CDC.DatabaseURL
	}
	if databaseURL == "" {
		return nil, errors.New("TAILRACE_DATABASE_URL is not set: set it to the database as Kafka Connect reaches it")
	}
	db, err := store.ParseURL(databaseURL)
	if err != nil {
		return nil, fmt.Errorf("%s is not valid: %w", setting, err)
	}
	if strings.HasPrefix(db.Host, "/") || strings.HasPrefix(db.Host, "@") {
		return nil, fmt.Errorf("%s names a Unix socket, which the connector cannot use: give a host and port", setting)
	}
	settings := map[string]string{
		"database.hostname": db.Host,
		"database.port":     strconv.Itoa(int(db.Port)),
		"database.dbname":   cmp.Or(db.Database, db.User),
		"database.user":     db.User,
		"database.password": "${env:" + PasswordVariable + "}",
		"database.sslmode":  cmp.Or(string(db.SSLMode), "require"), // lib/pq's default
	}
	if db.SSLRootCert != "" {
		settings["database.sslrootcert"] = db.SSLRootCert
	}
	return settings, nil
}
