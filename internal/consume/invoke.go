package consume

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/internal/cause"
)

// abandonAfter is how long past its deadline a function gets to return.
const abandonAfter = 500 * time.Millisecond

var (
	errAbandoned    = errors.New("the function ignores its context, and was abandoned")
	errStillRunning = fmt.Errorf("%w: the function of an earlier attempt has still not returned", errTimedOut)
	errExited       = errors.New("the function ended its goroutine")
)

// invoke runs the user's code for job, and returns the context that it was given.
//
// Go cannot stop a function, so one that outlasts its deadline is left running, and
// the attempt fails. Its transaction is rolled back, so it can commit nothing. Its
// message gets no second function until the first has returned.
func (h *Handler) invoke(ctx context.Context, job *Job, next message.HandlerFunc, msg *message.Message) (context.Context, []*message.Message, error) {
	first, alone := job.first(), len(job.Messages) == 1
	if alone {
		if _, running := h.abandoned.Load(first.ID); running {
			return ctx, nil, errStillRunning
		}
		headers := msg.Metadata
		if len(h.spec.Routes) > 0 { // msg only carries the job
			headers = first.original.Metadata
		}
		ctx = cause.Of(ctx, first.ID, headers)
	}
	inner := *job
	inner.inHandler, inner.stores = true, first.store

	var produced []*message.Message
	err, returned := errExited, make(chan struct{})
	go func() {
		defer close(returned)
		produced, err = recovering(func() ([]*message.Message, error) { return call(next, cloneFor(withJob(ctx, &inner), msg)) })
	}()
	var overdue <-chan time.Time
	if deadline, ok := ctx.Deadline(); ok {
		timer := time.NewTimer(time.Until(deadline) + abandonAfter)
		defer timer.Stop()
		overdue = timer.C
	}
	select {
	case <-returned:
		return ctx, produced, err
	case <-overdue:
	}

	h.observe(Abandoned, len(job.Messages), 0)
	h.log.Error("a handler's function ignores its timeout and was abandoned; pass its context to whatever it waits for",
		"message", first.ID, "topic", first.Topic)
	if alone {
		h.abandoned.Store(first.ID, true)
		go func() {
			<-returned
			h.abandoned.Delete(first.ID)
		}()
	}
	return ctx, nil, errAbandoned
}
