package roles_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

// may reports whether PostgreSQL lets a role run a statement, which it then undoes.
func (r *rig) may(l login, statement string) bool {
	r.Helper()
	tx, err := l.db.BeginTx(r.Context(), nil)
	require.NoError(r, err)
	defer tx.Rollback()
	const insufficientPrivilege = "42501"
	if _, err = tx.ExecContext(r.Context(), statement); store.SQLState(err) == insufficientPrivilege {
		return false
	}
	require.NoError(r, err, statement)
	return true
}

func TestNoKindDoesAnothersWorkOrChangesTheSchema(t *testing.T) {
	const p, f, c, o, v = migrations.Publisher, migrations.Forwarder, migrations.Consumer, migrations.Operator, migrations.Viewer
	const audit = `INSERT INTO tailrace.audit (actor, action, target, reason, changed`
	allowed := map[string][]migrations.RoleKind{
		`INSERT INTO tailrace.outbox_events (id, topic) VALUES ('id', 't')`:   {p, c, o},
		`SELECT tailrace.publish('t', NULL, NULL, NULL, '{}')`:                {p, c},
		`SELECT payload FROM tailrace.outbox_events`:                          {f, c, o, v},
		`SELECT payload FROM tailrace.events`:                                 {o, v},
		`DELETE FROM tailrace.outbox_events`:                                  {f, o},
		`DELETE FROM tailrace.outbox_failures`:                                {f, o},
		`INSERT INTO tailrace.outbox_failures VALUES (1, now(), 't', '', '')`: {f},
		`UPDATE tailrace.lease SET holder = 'me'`:                             {f},
		`UPDATE tailrace.debezium SET lost = true`:                            {f},
		`SELECT tailrace.handler_id('h')`:                                     {c},
		`SELECT tailrace.claim('h', 'm')`:                                     {c},
		`INSERT INTO tailrace.inbox VALUES (1, now(), 'm', 'applied')`:        {c},
		`UPDATE tailrace.inbox SET state = 'discarded'`:                       {c, o},
		`SELECT tailrace.drop_history('2020-01-01')`:                          {f, c, o},
		`UPDATE tailrace.outbox_history SET payload = NULL`:                   {o},
		`SELECT FROM tailrace.audit`:                                          {o, v},
		audit + `) VALUES ('', '', '', '', 0)`:                                {o},

		audit + `, database_user) VALUES ('', '', '', '', 0, 'another')`: nil,
		`UPDATE tailrace.audit SET actor = ''`:                           nil,
		`DELETE FROM tailrace.audit`:                                     nil,
		`UPDATE tailrace.outbox_events SET payload = ''`:                 nil,
		`DELETE FROM tailrace.outbox_history`:                            nil,
		`DELETE FROM tailrace.migrations`:                                nil,
		`SELECT setval('tailrace.outbox_seq', 1)`:                        nil,
		`TRUNCATE tailrace.outbox_events`:                                nil,
		`CREATE TABLE IF NOT EXISTS tailrace.inbox ()`:                   nil,
		`CREATE INDEX ON tailrace.inbox (state)`:                         nil,
		`ALTER TABLE tailrace.outbox_events ADD extra text`:              nil,
		`DROP TABLE tailrace.audit`:                                      nil,
		`DROP FUNCTION tailrace.claim`:                                   nil,
		`CREATE SCHEMA another`:                                          nil,
		`SELECT tailrace.name_handler('h', '{}')`:                        nil,
		`SELECT tailrace.create_publications()`:                          nil,
	}
	r := newRig(t)
	for _, kind := range []migrations.RoleKind{p, f, c, o, v} {
		l := r.as(kind)
		for statement, kinds := range allowed {
			assert.Equal(t, slices.Contains(kinds, kind), r.may(l, statement), "%s: %s", kind, statement)
		}
	}
}

func TestOwnerOfAPreparedSchemaMigratesWithNoRightOnTheDatabase(t *testing.T) {
	r := newRig(t)
	r.cfg.Schema = "prepared"
	r.owner = r.newLogin("owner")
	require.ErrorContains(t, migrations.Up(t.Context(), r.owner.db, r.cfg), "permission denied")

	r.exec(`CREATE SCHEMA prepared AUTHORIZATION ` + r.owner.name)
	require.NoError(t, migrations.Up(t.Context(), r.owner.db, r.cfg))
	r.publish(r.app(r.as(migrations.Publisher)), "steps", step{Key: "a"})
	require.Equal(t, 1, testenv.Value[int](t, r.root, `SELECT count(*) FROM prepared.events`))
}

func TestDoctorAgreesWithTheGrantsAndPointsToThem(t *testing.T) {
	r := newRig(t)
	grantsFindings := func(l login) []admin.Finding {
		ops, err := admin.New(l.db, l.cfg)
		require.NoError(t, err)
		checkup, err := ops.Doctor(t.Context())
		require.NoError(t, err)
		return slices.DeleteFunc(checkup.Findings, func(f admin.Finding) bool { return f.Check != "grants" })
	}
	for _, role := range []config.Role{config.RolePublisher, config.RoleForwarder, config.RoleConsumer} {
		l := r.as(migrations.RoleKind(role))
		found := grantsFindings(l)
		require.Len(t, found, 1)
		require.Equal(t, admin.SeverityOK, found[0].Severity, found[0].Message)

		r.exec(`REVOKE ALL ON tailrace.outbox_seq, tailrace.inbox_seq FROM ` + l.name)
		found = grantsFindings(l)
		require.Equal(t, admin.SeverityProblem, found[0].Severity, found[0].Message)
		require.Contains(t, found[0].Fix, "tailrace grants")
	}
}
