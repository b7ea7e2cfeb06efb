//go:build debezium

package debezium

import (
	"context"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/debezium"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/sourcetest"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// TestDebezium has subtests so that they share the JVMs.
func TestDebezium(t *testing.T) {
	cli := filepath.Join(t.TempDir(), "tailrace")
	out, err := exec.CommandContext(t.Context(), "go", "-C", "../../../..", "build", "-o", cli, "./cmd/tailrace").CombinedOutput()
	require.NoError(t, err, "%s", out)
	kafka, server := testenv.ApacheKafka(t, servers.KafkaConfig{})
	connect, err := servers.StartConnect(t.Context(), servers.ConnectConfig{Brokers: kafka.Addrs, Env: []string{debezium.PasswordVariable + "=" + password}})
	require.NoError(t, err)
	t.Cleanup(connect.Stop)

	createConnectorRole(t)

	run := func(name string, test func(*operator)) {
		t.Run(name, func(t *testing.T) {
			o := &operator{Outbox: sourcetest.New(t, testenv.DatabaseURL(t), kafka), cli: cli, connect: connect}
			testenv.Exec(t, o.DB, `
				GRANT USAGE ON SCHEMA tailrace TO connector;
				GRANT SELECT ON tailrace.outbox_events TO connector;
				GRANT EXECUTE ON FUNCTION tailrace.admit_connector TO connector`)
			t.Cleanup(func() {
				if t.Failed() {
					t.Log(connect.LogTail())
				}
				_, _ = connect.Call(context.Background(), http.MethodDelete, o.connectorPath(), nil) // the test may have
			})
			test(o)
		})
	}
	run("records match the forwarder's", recordsMatchTheForwarders)
	run("a handler sees the event's own headers", handlerSeesOwnHeaders)
	run("orders settle", ordersSettle)
	run("switching either way loses nothing and applies nothing twice", switchingEitherWay)
	run("another connector's table is adopted and given back", adoptingAnotherConnectorsTable)
	if !testing.Short() {
		run("an operator resolves failures and sees outages", func(o *operator) { operatorResolvesFailures(o, server.Node(0)) })
		run("a restarted task keeps its slot", restartedTaskKeepsItsSlot)
		run("a killed worker loses nothing", killedWorkerLosesNothing)
	}
}

const password = "correct-horse"

// createConnectorRole makes the one role that the server asks for a password.
func createConnectorRole(t *testing.T) {
	db := testenv.Open(t, testenv.DatabaseURL(t))
	testenv.Exec(t, db, `CREATE ROLE connector LOGIN REPLICATION PASSWORD '`+password+`'`)
	const rules = "host all connector 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust\n"
	require.NoError(t, os.WriteFile(testenv.Value[string](t, db, `SHOW hba_file`), []byte(rules), 0o600))
	testenv.Exec(t, db, `SELECT pg_reload_conf()`)
}

// operator takes the manual's steps, with the CLI and Kafka Connect's API.
type operator struct {
	*sourcetest.Outbox
	cli     string
	connect *servers.Connect
}

func (o *operator) tailrace(args ...string) ([]byte, error) {
	cmd := exec.CommandContext(o.Context(), o.cli, args...)
	cmd.Env = append(os.Environ(), "TAILRACE_DATABASE_URL="+o.Config.DatabaseURL, "TAILRACE_DEBEZIUM_SLOT="+o.Config.Debezium.Slot,
		"TAILRACE_CDC_DATABASE_URL="+strings.Replace(o.Config.DatabaseURL, "//postgres@", "//connector:"+password+"@", 1))
	return cmd.CombinedOutput()
}

func (o *operator) debezium(command string) []byte {
	o.Helper()
	out, err := o.tailrace("debezium", command)
	require.NoError(o, err, "%s", out)
	return out
}

func (o *operator) connectorPath() string { return "/connectors/" + o.Config.Debezium.Slot }

func (o *operator) postConnector() error {
	body := o.debezium("config")
	require.NotContains(o, string(body), password)
	if _, err := o.connect.Call(o.Context(), http.MethodPost, "/connectors", body); err != nil {
		return err
	}
	return o.connect.AwaitTask(o.Context(), o.Config.Debezium.Slot)
}

func (o *operator) startConnector() {
	o.Helper()
	o.debezium("enable")
	require.NoError(o, o.postConnector())
}

func (o *operator) deleteConnector() {
	o.Helper()
	_, err := o.connect.Call(o.Context(), http.MethodDelete, o.connectorPath(), nil)
	require.NoError(o, err)
	testenv.Until(o, o.DB, `SELECT NOT active FROM tailrace.debezium_slot`)
}
