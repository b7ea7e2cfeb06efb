package roles_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestPublisherSchedulesAndForwarderReleases(t *testing.T) {
	r := newRig(t)
	_, topic := r.withKafka()
	publisher := r.as(migrations.Publisher)
	require.NoError(t, r.app(publisher).InTx(t.Context(), func(tx *app.Tx) error {
		event := stepsOn(topic).New(step{Key: "a"})
		return tx.Publish(t.Context(), event.After(time.Hour).Named("a"), event.After(time.Hour).Named("b"), event.After(0))
	}))
	testenv.Exec(t, publisher.db, `SELECT tailrace.schedule('a', now(), $1, 'walk', 'a', 'Step', '{}'), tailrace.unschedule('b')`, topic)
	testenv.Background(t, r.app(r.as(migrations.Forwarder)).Run)
	r.until(countEvents, "PUBLISHED", 2)
	r.until(countEvents, "SCHEDULED", 0)
}
