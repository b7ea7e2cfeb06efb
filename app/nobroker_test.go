package app_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/broker"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestRunRefusesToIdleWhereABrokerWasMeant(t *testing.T) {
	db := testenv.Open(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Up(t.Context(), db, config.Config{Logger: testenv.Logger(t)}))
	// run returns nil if Run starts.
	run := func(t *testing.T, topics ...broker.Topic) error {
		cfg, err := config.FromEnv()
		require.NoError(t, err)
		cfg.Logger = testenv.Logger(t)
		a, err := app.New(db, cfg)
		require.NoError(t, err)
		a.CreateTopics(topics...)
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go func() {
			select {
			case <-a.Running():
				stop()
			case <-ctx.Done():
			}
		}()
		return a.Run(ctx)
	}
	for name, value := range map[string]string{
		"TAILRACE_KAFKA_BROKER": "hunter2:1", "TAILRACE_KAFAK_BORKERS": "hunter2:1", "TAILRACE_BROKERS": "hunter2:1",
		"tailrace_kafka_brokers": "hunter2:1", "TALRACE_KAFKA_BROKERS": "hunter2:1", "KAFKA_BOOTSTRAP_SERVERS": "hunter2:1",
		"TAILRACE_RABITMQ_URL": "amqp://u:hunter2@h", "TAILRACE_AMQP_URL": "amqp://u:hunter2@h",
		"TAILRACE_KAFKA_BROKERS": "", "TAILRACE_KAFKA_TLS": "true",
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			err := run(t)
			require.ErrorContains(t, err, "variable "+name)
			require.NotContains(t, err.Error(), "hunter2")

			t.Setenv("TAILRACE_ROLES", "publisher")
			require.NoError(t, run(t), "the fix works")
		})
	}
	require.ErrorContains(t, run(t, broker.Topic{Name: "orders"}), "CreateTopics")

	t.Setenv("TAILRACE_OF_A_LATER_RELEASE", "1")
	t.Setenv("TAILRACE_KAFKA_SERVICE_HOST", "10.0.0.1")
	require.NoError(t, run(t), "a process may only publish")
}
