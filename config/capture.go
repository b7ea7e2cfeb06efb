package config

import (
	"errors"
	"regexp"
	"strings"
	"time"
)

// CDC configures the source "cdc".
type CDC struct {
	// DatabaseURL is for the replication stream, which cannot pass a pooler.
	// Unset, it is Config.DatabaseURL.
	DatabaseURL string
	// Timeout is how long the stream may take to start, or be silent, before it
	// is started anew. The forwarder polls meanwhile.
	Timeout time.Duration
}

// Debezium configures the source "debezium".
type Debezium struct {
	// Slot names the connector and its replication slot, and must be unique on
	// the server. Unset, it is the schema's name followed by _debezium.
	Slot string
}

var slotName = regexp.MustCompile(`^[a-z0-9_]{0,63}$`)

func (c *Config) captureSettings() []Setting {
	return []Setting{
		secretURL("CDC_DATABASE_URL", "CDC.DatabaseURL", &c.CDC.DatabaseURL,
			"PostgreSQL URL for the replication stream, past any pooler; unset, the ordinary one", tidyDatabaseURL),
		duration("CDC_TIMEOUT", "CDC.Timeout", &c.CDC.Timeout, 10*time.Second, 100*time.Millisecond,
			"how long the replication stream may take to start, or be silent, before it is started anew"),
		plain("DEBEZIUM_SLOT", "Debezium.Slot", &c.Debezium.Slot,
			"name of the Debezium connector and its replication slot; unset, the schema's name and _debezium",
			func(s string) (string, error) {
				if s = strings.ToLower(s); !slotName.MatchString(s) {
					return s, errors.New("use up to 63 letters, digits and underscores")
				}
				return s, nil
			}),
	}
}
