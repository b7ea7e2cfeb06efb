//go:build upgrade

package lastrelease

import (
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

const notConfirmed = 5

// Each command runs on a fresh copy of one database, so none depends on another.
func TestTheLastReleasesCommandsEndAsTheyDid(t *testing.T) {
	t.Parallel()
	before := newShop(t, testenv.FakeKafka(t), 1)
	before.leaveStuckWork()
	dead := cli[items](before, last, "list", "--key", deadReplayed).Items[0]
	require.NoError(t, before.db.Close()) // a database that is in use cannot be copied
	server := testenv.Open(t, testenv.DatabaseURL(t))
	copies := 0
	copyOf := func(s *shop) *shop {
		u, err := url.Parse(s.databaseURL)
		require.NoError(t, err)
		copies++
		name := fmt.Sprint(u.Path[1:], "_copy_", copies)
		testenv.Exec(t, server, `CREATE DATABASE `+name+` TEMPLATE `+u.Path[1:])
		u.Path = name
		return &shop{T: t, databaseURL: u.String(), kafka: s.kafka}
	}
	after := copyOf(before)
	after.migrate()

	values := map[string]string{
		"ID": dead.ID, "GROUP": dead.Group, "d3a2729e5f": dead.Group, "NAME": "shipping", "T": payments,
		"1": deadReplayed, "42": deadReplayed, "ord-1042": deadReplayed, "customer": "order",
	}
	commands := inManual(t, "(?m)(?:^ *|`)tailrace ([a-z][^`|>#\n]*[^ `|>#\n])")
	slices.Sort(commands)
	succeeded := 0
	for _, command := range slices.Compact(commands) {
		// These run until they are stopped, or need a connector. The suites install and debezium have them.
		if strings.HasPrefix(command, "forward") || strings.HasPrefix(command, "debezium enable") {
			continue
		}
		args := regexp.MustCompile(`'[^']*'|"[^"]*"|\S+`).FindAllString(command, -1)
		for i, arg := range args {
			if args[i] = strings.Trim(arg, `'"`); values[arg] != "" {
				args[i] = values[arg]
			}
		}
		s := copyOf(after)
		code, stdout, stderr := s.command(current, args...)
		if code == 0 {
			succeeded++
			continue
		}
		// The manual also names commands without their arguments, and some ask first.
		codeBefore, _, _ := copyOf(before).command(last, args...)
		assert.Equal(t, codeBefore, code, "tailrace %s\n%s%s", command, stdout, stderr)
		if code == notConfirmed {
			code, _, stderr = s.command(current, append(args, "--yes")...)
			assert.Zero(t, code, "tailrace %s --yes\n%s", command, stderr)
		}
	}
	require.GreaterOrEqual(t, succeeded, 25)
}

func TestTheLastReleasesSQLStillWorks(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.DatabaseURL(t))
	require.NoError(t, migrations.Up(t.Context(), db, config.Config{Logger: testenv.Logger(t)}))
	testenv.Exec(t, db, `CREATE ROLE billing; CREATE ROLE connector; CREATE TABLE invoices (order_id text); GRANT INSERT ON invoices TO billing`)

	for _, block := range inManual(t, "(?s)```sql\n(.*?)```") {
		// The transactions are those of a service, with only the privileges that the manual grants it.
		testenv.Exec(t, db, strings.Replace(block, "BEGIN;", "BEGIN; SET LOCAL ROLE billing;", 1))
	}

	require.Equal(t, pq.StringArray{`invoices InvoiceIssued INIT {"orderId": "o-17"}`, `orders OrderPlaced INIT {"orderId": "o-17"}`},
		testenv.Value[pq.StringArray](t, db, `
			SELECT array_agg(concat_ws(' ', topic, event_type, status, convert_from(payload, 'UTF8')) ORDER BY created_at)
			FROM tailrace.events WHERE aggregate_type = 'order' AND aggregate_id = 'o-17' AND published_at IS NULL`))
	require.False(t, testenv.Value[bool](t, db, `SELECT tailrace.claim('billing', '0194f3c2-7b1e-7a40-9d55-3c1f0e6b8a21')`))
}
