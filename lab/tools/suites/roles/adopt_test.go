package roles_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestOwnerAdoptsATableAndAForwarderWithNoRightOnItTakesItOver(t *testing.T) {
	r := newRig(t)
	_, topic := r.withKafka()
	const row = `INSERT INTO shop.queue (payload) VALUES ('{}')`
	writer := r.newLogin("writer")
	testenv.Exec(t, r.owner.db, `CREATE SCHEMA shop;
		CREATE TABLE shop.queue (id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY, payload json, sent boolean DEFAULT false);
		GRANT USAGE ON SCHEMA shop TO `+writer.name+`; GRANT INSERT, SELECT, UPDATE ON shop.queue TO `+writer.name+`;`+row)
	as := func(l login) *admin.Admin {
		ops, err := admin.New(l.db, l.cfg)
		require.NoError(t, err)
		return ops
	}
	how := admin.AdoptOptions{Change: admin.Change{Actor: "on-call", DryRun: true}, Mapping: admin.Mapping{Topic: topic, Unsent: "NOT sent", Mark: "sent = true"}}
	_, err := as(r.as(migrations.Operator)).Adopt(t.Context(), "queue", how)
	require.ErrorContains(t, err, "does not own")
	preview, err := as(r.owner).Adopt(t.Context(), "queue", how)
	require.NoError(t, err)
	testenv.Exec(t, r.owner.db, preview.SQL)

	testenv.Exec(t, writer.db, row+`; UPDATE shop.queue SET sent = false WHERE id = 2`)
	testenv.Background(t, r.app(r.as(migrations.Forwarder)).Run)
	r.until(countEvents, "PUBLISHED", 3)
	status, err := as(r.as(migrations.Viewer)).Status(t.Context())
	require.NoError(t, err)
	require.Equal(t, "shop.queue", status.Adopted[0].Table)
}
