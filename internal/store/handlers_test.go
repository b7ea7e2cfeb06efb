package store_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestGoAndSQLMeanOneHandlerByANameAndByItsNewName(t *testing.T) {
	db, s := migrated(t)
	claim := func(handler, id string) bool {
		return testenv.Value[bool](t, db, `SELECT tailrace.claim($1, $2)`, handler, id)
	}
	require.True(t, claim("billing", "m"))
	id, err := s.Handlers.ID(t.Context(), "billing")
	require.NoError(t, err)
	require.Equal(t, id, testenv.Value[int32](t, db, `SELECT handler_id FROM tailrace.inbox`))

	renamed := &store.Version{Service: "shop", Handlers: []*store.Registration{{Name: "invoicing", Handler: id}}}
	require.NoError(t, s.Handlers.Register(t.Context(), renamed, func([]store.KnownName, []store.KnownRoute) error { return nil }))
	require.False(t, claim("invoicing", "m"))
	require.False(t, claim("billing", "m"))
}

func TestGoHandlerGetsTheIDOfAFirstClaimThatIsStillOpen(t *testing.T) {
	db, s := migrated(t)
	for _, end := range []string{"commit", "rollback"} {
		first, err := db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		testenv.Exec(t, first, `SELECT tailrace.claim($1, 'first')`, end)
		require.True(t, testenv.Value[bool](t, db, `SELECT tailrace.claim($1, 'second')`, end))

		registered := make(chan error, 1)
		go func() {
			_, err := s.Handlers.ID(t.Context(), end)
			registered <- err
		}()
		testenv.Until(t, db, `SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'`)
		if end == "commit" {
			require.NoError(t, first.Commit())
		} else {
			require.NoError(t, first.Rollback())
		}
		require.NoError(t, <-registered)
		require.True(t, testenv.Value[bool](t, db, `
			SELECT EXISTS (SELECT FROM tailrace.inbox JOIN tailrace.handler_names USING (handler_id) WHERE name = $1 AND message_id = 'second')`, end))
	}
}

func TestHandlerWhoseNameHashesLikeAnothersIsRefused(t *testing.T) {
	_, s := migrated(t)
	_, err := s.Handlers.ID(t.Context(), "h2579")
	require.NoError(t, err)
	_, err = s.Handlers.ID(t.Context(), "h74989")
	require.ErrorContains(t, err, "same id as 'h2579'")
}
