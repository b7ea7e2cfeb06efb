package upgrade_test

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestConsumerThatIsPortedToGoAppliesNothingAgain(t *testing.T) {
	t.Parallel()
	applied := make(chan int, 2)
	handle := func(_ context.Context, _ *app.Tx, s step) error {
		applied <- s.N
		return nil
	}
	r := newRig(t, "postgres", testenv.DatabaseURL(t), handle)
	r.publish(step{Key: "k", N: 1})
	testenv.Exec(t, r.db, `SELECT tailrace.claim($1, id) FROM tailrace.events`, handler)
	r.publish(step{Key: "k", N: 2})

	require.ErrorIs(t, r.app.Run(t.Context()), app.ErrHandlerIdentity, "it could be another service's handler")

	ported, err := app.New(r.db, r.cfg)
	require.NoError(t, err)
	ported.Handle(handler, app.On(steps, handle), app.RenamedFrom(handler))
	testenv.Background(t, ported.Run)
	testenv.Eventually(t, "a step to be applied", func() bool { return len(applied) > 0 })
	require.Equal(t, 2, <-applied)
}
