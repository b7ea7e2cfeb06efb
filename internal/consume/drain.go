package consume

import (
	"context"
	"fmt"
	"sync"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// Drain runs a handler's parked messages through chain, which starts with its
// PoisonQueue, until ctx ends. It is for a consumer of one handler, whose live
// messages come from a user's own router.
func (h *Handler) Drain(ctx context.Context, chain message.HandlerFunc) error {
	c := h.consumer
	stop, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	work, cancel := wait.Linger(stop, wait.DrainTime(c.cfg.ShutdownTimeout))
	defer cancel()
	s := newScheduler(stop, 1, 1, nil)
	parked := h.newParkedSource(work, s)
	var sources sync.WaitGroup
	sources.Go(func() { fail(parked.run()) })
	sources.Go(func() { fail(c.keepPolling(stop)) })
	s.run(func(job *Job) bool {
		job.handler = h
		_, err := recovering(func() ([]*message.Message, error) { return job.pass(job.first().ctx, chain, job.first().original) })
		if store.Misconfigured(err) {
			fail(err)
		} else if err != nil && stop.Err() == nil {
			h.log.Warn("cannot retry a parked message yet", "message", job.first().ID, "error", err)
		}
		return err == nil
	})
	sources.Wait()
	if err := context.Cause(stop); store.Misconfigured(err) {
		return fmt.Errorf("handler %s: %w: migrate schema %s, and grant this role the consumer's privileges", h.spec.Name, err, c.cfg.Schema)
	}
	return nil
}
