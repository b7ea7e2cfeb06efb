package consume

import (
	"database/sql"
	"slices"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
	"github.com/tailrace-go/tailrace/outbox"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func migrated(t *testing.T) (*sql.DB, config.Config) {
	db, cfg := testenv.Open(t, testenv.DatabaseURL(t)), config.Config{Logger: testenv.Logger(t)}
	require.NoError(t, migrations.Up(t.Context(), db, cfg))
	return db, cfg
}

func newHandler(t *testing.T, db *sql.DB, cfg config.Config, spec Spec) *Handler {
	cfg, err := cfg.Resolve()
	require.NoError(t, err)
	out, err := outbox.New(cfg)
	require.NoError(t, err)
	spec.Settings = cfg.Handler
	h, err := New(db, cfg, store.New(db, cfg.Schema), out, nil).Add(spec)
	require.NoError(t, err)
	require.NoError(t, h.identify(t.Context()))
	return h
}

// stepper drives a handler's scheduler and chain one job at a time.
type stepper struct {
	*testing.T
	handler   *Handler
	scheduler *Scheduler
	live      *Partition
	parked    *parkedSource
	chain     message.HandlerFunc
}

func newStepper(t *testing.T, h *Handler) *stepper {
	s := newScheduler(t.Context(), 1, h.spec.BatchSize, h.parseTaken)
	w := &stepper{T: t, handler: h, scheduler: s, live: s.Open(1, nil), parked: h.newParkedSource(t.Context(), s), chain: h.dispatch()}
	for _, step := range slices.Backward(h.chain()) {
		w.chain = step(w.chain)
	}
	return w
}

func (w *stepper) deliver(messages ...*message.Message) {
	for _, msg := range messages {
		w.live.Add(Record{Message: msg})
	}
	w.runJobs()
}

func (w *stepper) takeParked() {
	require.NoError(w, w.parked.take(w.Context()))
	w.runJobs()
	w.parked.releasing.Wait()
}

func (w *stepper) runJobs() {
	for job := w.scheduler.tryNext(); job != nil; job = w.scheduler.tryNext() {
		job.handler = w.handler
		_, err := job.pass(job.first().ctx, w.chain, job.first().original)
		require.NoError(w, err)
		w.scheduler.done(job, true)
	}
}
