package store_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestNothingOfAnEndedEraIsClaimedParkedOrSaved(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*testing.T, *sql.DB, *store.Store){
		"a crash": func(t *testing.T, db *sql.DB, _ *store.Store) { testenv.Exec(t, db, `DELETE FROM tailrace.era`) },
		"a seek": func(t *testing.T, _ *sql.DB, s *store.Store) {
			require.NoError(t, s.InTx(t.Context(), nil, func(tx store.Tx) error {
				return s.Positions.Seek(t.Context(), tx, 1, []store.Jump{{Topic: "t", To: 5}}, false)
			}))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx, db := t.Context(), testenv.Open(t, testenv.DatabaseURL(t))
			require.NoError(t, migrations.Up(ctx, db, config.Config{Logger: testenv.Logger(t)}))
			s := store.New(db, "tailrace")
			era, _, err := s.Positions.Load(ctx, 1, "t")
			require.NoError(t, err)
			save := func(offset int64) int64 {
				require.NoError(t, s.Positions.Save(ctx, []store.Reached{{Handler: 1, Topic: "t", Position: store.Position{Offset: offset}, Era: era}}))
				return testenv.Value[int64](t, db, `SELECT next_offset FROM tailrace.positions`)
			}
			messages := []store.Candidate{{ID: "m", Era: era}}
			claim := func(ctx context.Context, tx store.Tx) error {
				_, err := s.Inbox.Claim(ctx, tx, 1, messages, time.Minute)
				return err
			}
			require.EqualValues(t, 5, save(5))
			require.EqualValues(t, 5, save(4), "the partition's last owner is behind")

			err = s.InTx(ctx, &sql.TxOptions{Isolation: sql.LevelRepeatableRead}, func(tx store.Tx) error {
				testenv.Exec(t, tx, `SELECT 1`)
				if end(t, db, s); name == "a seek" { // a crash leaves no transaction open
					return claim(ctx, tx)
				}
				return sql.ErrTxDone
			})
			require.Error(t, err, "a snapshot from before the end")
			require.True(t, store.EraEnded(s.InTx(ctx, nil, func(tx store.Tx) error { return claim(ctx, tx) })))
			_, err = s.Inbox.Check(ctx, 1, messages)
			require.True(t, store.EraEnded(err), err)
			require.True(t, store.EraEnded(s.Inbox.Park(ctx, 1, []*store.Parking{{Parked: store.Parked{ID: "m"}, Era: era}})))
			require.EqualValues(t, 5, save(9))
		})
	}
}
