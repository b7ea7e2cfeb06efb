package debezium_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/debezium"
)

// newConnector does what "tailrace debezium config" does.
func newConnector(cfg config.Config) (debezium.Connector, error) {
	cfg, err := cfg.Resolve()
	if err != nil {
		return debezium.Connector{}, err
	}
	return debezium.NewConnector(cfg)
}

func TestTheConnectorHasTheAddressAndNoPassword(t *testing.T) {
	t.Parallel()
	for _, cfg := range []config.Config{
		{DatabaseURL: " postgres://app:hunter2@db:6000/shop?sslmode=verify-full\r\n"},
		{DatabaseURL: "host=db port=6000 user=app password=hunter2 dbname=shop sslmode=verify-full"},
		{DatabaseURL: "postgres://pooler/x", CDC: config.CDC{DatabaseURL: "postgresql://app@db:6000/shop?password=hunter2&sslmode=verify-full"}},
	} {
		cfg.Schema = " Events "
		connector, err := newConnector(cfg)
		require.NoError(t, err)
		require.Equal(t, "events_debezium", connector.Name)
		require.Subset(t, connector.Config, map[string]string{
			"database.hostname": "db", "database.port": "6000", "database.user": "app", "database.dbname": "shop",
			"database.sslmode": "verify-full", "publication.name": "debezium_events", "table.include.list": `events\.outbox_events`,
		})
		printed, err := json.Marshal(connector)
		require.NoError(t, err)
		require.NotContains(t, string(printed), "hunter2")
	}
}

func TestABadSettingOfTheConnectorIsNamed(t *testing.T) {
	t.Parallel()
	for words, cfg := range map[string]config.Config{
		"TAILRACE_DATABASE_URL is not set":   {},
		"TAILRACE_DATABASE_URL is not valid": {DatabaseURL: "postgres://app:hunter2%zz@db/shop"},
		"Unix socket":                        {DatabaseURL: "host=/tmp password=hunter2"},
		"TAILRACE_DEBEZIUM_SLOT":             {DatabaseURL: "postgres://db/shop", Debezium: config.Debezium{Slot: "a'); DROP"}},
	} {
		_, err := newConnector(cfg)
		require.ErrorContains(t, err, words)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
