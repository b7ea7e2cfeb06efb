package consume

import (
	"context"
	"errors"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/wait"
)

// maxQuickDelay is the longest that a message may ask its worker to wait.
const maxQuickDelay = time.Second

// Retry gives a failing message its quick attempts, with back-off and jitter. It
// stops early at a permanent error, a timeout, and an error that asks for a long
// delay. A batch gets one attempt, since PoisonQueue splits a failed one.
//
// It stands in for Watermill's Retry, which skips every other step of its back-off
// when it is told which errors to retry.
func (h *Handler) Retry(next message.HandlerFunc) message.HandlerFunc {
	policy := h.spec.Settings.Retry
	return h.step(func(ctx context.Context, job *Job, msg *message.Message) ([]*message.Message, error) {
		for {
			produced, err := job.pass(ctx, next, msg)
			if err == nil || len(job.Messages) > 1 || errors.Is(err, errOvertaken) || waitsForSaga(err) || isInfraError(ctx, job, err) {
				return produced, err
			}
			job.attempts.add(err)
			failed := job.first().failedBefore() + job.attempts.failed
			requested, _ := requestedDelay(err)
			if isPermanent(err) || job.attempts.excused || errors.Is(err, errTimedOut) || requested > maxQuickDelay || failed >= min(policy.QuickAttempts, policy.MaxAttempts) {
				return nil, err
			}
			if !wait.Sleep(job.mayRetry(), max(wait.Backoff(policy.QuickDelay, policy.MaxDelay, failed), requested)) {
				if errors.Is(job.mayRetry().Err(), context.Canceled) {
					return nil, errStopping
				}
				return nil, err
			}
		}
	})
}
