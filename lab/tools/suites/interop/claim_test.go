package interop

import (
	"context"
	"database/sql"
	"strings"
	"testing"
	"time"

	"github.com/lib/pq"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestMain(m *testing.M) { testenv.Main(m) }

const claimSQL = `SELECT tailrace.claim($1, $2)`

func migrated(t *testing.T) (*sql.DB, config.Config) {
	t.Parallel()
	cfg := config.Config{DatabaseURL: testenv.DatabaseURL(t), Logger: testenv.Logger(t)}
	db := testenv.Open(t, cfg.DatabaseURL)
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	return db, cfg
}

// begin opens a transaction that fails, where it would otherwise wait for good.
func begin(t *testing.T, db *sql.DB, level sql.IsolationLevel) *sql.Tx {
	tx, err := db.BeginTx(context.Background(), &sql.TxOptions{Isolation: level})
	require.NoError(t, err)
	t.Cleanup(func() { tx.Rollback() })
	testenv.Exec(t, tx, `SET LOCAL lock_timeout = '30s'`)
	return tx
}

func claim(t *testing.T, tx *sql.Tx, handler, id string) (first bool) {
	t.Helper()
	assert.NoError(t, tx.QueryRow(claimSQL, handler, id).Scan(&first))
	return first
}

func TestClaimIsTrueOnceForEachHandlerAndMessage(t *testing.T) {
	db, _ := migrated(t)
	long := strings.Repeat("é", 5000)
	ids := []string{"m", "M", "m ", "'; --\\", strings.Repeat("x", 255), strings.Repeat("é", 128), long + "a", long + "b"}
	for _, first := range []bool{true, false} {
		for _, handler := range []string{"billing", "shipping"} {
			for _, id := range ids {
				require.Equal(t, first, testenv.Value[bool](t, db, claimSQL, handler, id), "%s %.20q", handler, id)
			}
		}
	}
	for _, id := range ids {
		require.Equal(t, "billing shipping", testenv.Value[string](t, db, `
			SELECT string_agg(h.name, ' ' ORDER BY h.name) FROM tailrace.inbox i JOIN tailrace.handlers h ON h.id = i.handler_id
			WHERE message_id = $1 AND state = 'applied' AND resolved_at IS NOT NULL`, text.Identifier(id)))
	}
}

func TestSecondClaimOfAMessageWaitsForTheFirstToEnd(t *testing.T) {
	db, _ := migrated(t)
	// The rollback comes first, while the handler is still new.
	for _, commits := range []bool{false, true} {
		first, second := begin(t, db, sql.LevelDefault), begin(t, db, sql.LevelDefault)
		require.True(t, claim(t, first, "billing", "m"))
		verdict := make(chan bool, 1)
		go func() { verdict <- claim(t, second, "billing", "m") }()
		testenv.Until(t, db, `SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)
		if commits {
			require.NoError(t, first.Commit())
		} else {
			require.NoError(t, first.Rollback())
		}
		require.Equal(t, !commits, <-verdict)
		require.NoError(t, second.Rollback())
	}
}

func TestFirstClaimOfAHandlerHoldsUpNobody(t *testing.T) {
	db, _ := migrated(t)
	a, b := begin(t, db, sql.LevelDefault), begin(t, db, sql.LevelDefault)
	require.True(t, claim(t, a, "billing", "1"))
	require.True(t, claim(t, b, "shipping", "2"))
	require.True(t, claim(t, a, "shipping", "1"))
	require.True(t, claim(t, b, "billing", "2"))

	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	_, err := store.New(db, "tailrace").Handlers.ID(ctx, "stock")
	require.NoError(t, err, "a Go handler starts meanwhile")

	require.NoError(t, a.Rollback()) // it takes the name "billing" with it
	require.NoError(t, b.Commit())
	require.False(t, testenv.Value[bool](t, db, claimSQL, "billing", "2"))
	require.True(t, testenv.Value[bool](t, db, claimSQL, "billing", "1"))
	require.Equal(t, "billing shipping stock", testenv.Value[string](t, db, `SELECT string_agg(name, ' ' ORDER BY name) FROM tailrace.handlers`))
}

func TestClaimOnAnOldSnapshotIsNeverTrueTwice(t *testing.T) {
	db, _ := migrated(t)
	old := begin(t, db, sql.LevelRepeatableRead)
	testenv.Exec(t, old, `SELECT 1`)
	require.True(t, testenv.Value[bool](t, db, claimSQL, "billing", "1"))

	require.True(t, claim(t, old, "billing", "2"))
	_, err := old.Exec(claimSQL, "billing", "1")
	require.ErrorContains(t, err, "could not serialize")
}

func TestClaimRefusesBadInputByName(t *testing.T) {
	db, _ := migrated(t)
	require.True(t, testenv.Value[bool](t, db, claimSQL, "h2579", "m"))
	for _, bad := range []struct {
		handler, id any
		says        string
	}{
		{nil, "m", "handler NULL is not legal"},
		{"", "m", "handler '' is not legal"},
		{"billing\n", "m", "letters, digits"},
		{strings.Repeat("h", 101), "m", "1 to 100"},
		{"billing", nil, "message_id is null or empty"},
		{"billing", "", "message_id is null or empty"},
		{"h74989", "m", "same id as 'h2579'"},
	} {
		_, err := db.Exec(claimSQL, bad.handler, bad.id)
		var refusal *pq.Error
		require.ErrorAs(t, err, &refusal)
		require.EqualValues(t, "22023", refusal.Code)
		require.Contains(t, refusal.Message, bad.says)
	}
}

func TestClaimNeedsItsGrantAndNoOther(t *testing.T) {
	db, _ := migrated(t)
	role := testenv.Value[string](t, db, `SELECT 'claimant_' || current_database()`)
	testenv.Exec(t, db, `CREATE ROLE `+role+`; GRANT USAGE ON SCHEMA tailrace TO `+role)
	asRole := func() *sql.Tx {
		tx := begin(t, db, sql.LevelDefault)
		testenv.Exec(t, tx, `SET LOCAL ROLE `+role)
		return tx
	}
	_, err := asRole().Exec(claimSQL, "billing", "m")
	require.ErrorContains(t, err, "permission denied for function claim")

	testenv.Exec(t, db, `GRANT EXECUTE ON FUNCTION tailrace.claim TO `+role+`;
		CREATE FUNCTION public.now() RETURNS timestamptz LANGUAGE sql RETURN NULL::timestamptz`)
	tx := asRole()
	testenv.Exec(t, tx, `SET LOCAL search_path = public, pg_catalog`)
	require.True(t, claim(t, tx, "billing", "m"))
	require.NoError(t, tx.Commit())
	require.True(t, testenv.Value[bool](t, db, `SELECT resolved_at IS NOT NULL FROM tailrace.inbox`), "the caller's search_path must not count")
}
