package drivers_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"gorm.io/gorm"

	"github.com/tailrace-go/tailrace/drivers/gormtx"
	"github.com/tailrace-go/tailrace/drivers/pgxtx"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestEachDriverSchedulesAndCancels(t *testing.T) {
	t.Parallel()
	s := newShop(t)
	withPgx := func(url string) (outbox.Tx, func() error) {
		tx, err := openPgxPool(t, url).Begin(t.Context())
		require.NoError(t, err)
		t.Cleanup(func() { _ = tx.Rollback(t.Context()) })
		return pgxtx.Of(tx), func() error { return tx.Commit(t.Context()) }
	}
	for name, begin := range map[string]func() (outbox.Tx, func() error){
		"pgx":                    func() (outbox.Tx, func() error) { return withPgx(s.url) },
		"pgx in simple protocol": func() (outbox.Tx, func() error) { return withPgx(s.url + simpleProtocol) },
		"GORM": func() (outbox.Tx, func() error) {
			tx := openGORM(t, s.url, gorm.Config{PrepareStmt: true}).Begin()
			return gormtx.Of(tx), func() error { return tx.Commit().Error }
		},
	} {
		tx, commit := begin()
		const awkward = `o'1$2?@x\`
		e := outbox.Event{Topic: "t", AggregateID: name, Payload: []byte(awkward), Headers: map[string]string{"a": awkward}}
		noon := time.Date(2040, 1, 1, 13, 0, 0, 1, time.FixedZone("", 3600))
		require.NoError(t, s.box.Publish(t.Context(), tx, e.After(time.Hour).Named(awkward), e.At(noon), e), name)
		for _, want := range []bool{true, false} {
			stopped, err := s.box.Unschedule(t.Context(), tx, awkward)
			require.NoError(t, err, name)
			require.Equal(t, want, stopped, name)
		}
		require.NoError(t, commit())
		require.Equal(t, "INIT "+awkward+" SCHEDULED 12:00:00.000001 "+awkward, s.list(t, `
			SELECT concat_ws(' ', status, (due_at AT TIME ZONE 'UTC')::time, convert_from(payload, 'UTF8'))
			FROM tailrace.events WHERE aggregate_id = '`+name+`'`), name)
	}
}
