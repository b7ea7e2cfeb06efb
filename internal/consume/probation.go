package consume

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"

	"github.com/tailrace-go/tailrace/internal/store"
)

// A message that kills its process leaves no error to count. But it is among the
// first new messages that the next process gets from its partition: one for each
// worker. So a process writes those down before it tries them, and all later ones
// cost nothing.

const (
	// maxStarts is how many processes start on a message before it is parked.
	maxStarts = 3
	// maxCrashes is how many deaths make a parked message a dead letter. Its last try
	// is apart from other suspects, since it may only have run beside the guilty one.
	maxCrashes = 3
)

// thisProcess keeps a redelivery to a live process from counting as a death.
var thisProcess = rand.Int64()

var errKillsProcess = errors.New("the process died each time that it handled this message")

type stream struct {
	topic     string
	partition int32
}

// withProbation calls run for job, on probation if its partition is new to this process.
func (h *Handler) withProbation(ctx context.Context, job *Job, run func(*Job) error) error {
	first := job.first()
	if first.row != nil { // its row shows a death
		return run(job)
	}
	counter, _ := h.proven.LoadOrStore(stream{first.Topic, first.Partition}, new(atomic.Int64))
	if proven := counter.(*atomic.Int64); proven.Load() < int64(h.spec.Concurrency) {
		return h.onProbation(ctx, job, run, proven)
	}
	return run(job)
}

func (h *Handler) onProbation(ctx context.Context, job *Job, run func(*Job) error, proven *atomic.Int64) (err error) {
	note := &store.Probation{Candidates: h.candidatesOf(job.Messages)}
	if err := h.probationStarts.do(ctx, note); err != nil {
		return unavailable(err)
	}
	switch {
	case note.Starts == 0: // all are repeats
		return run(job)
	case note.Starts > 1 && len(job.Messages) > 1: // any of them may be the one
		for i := 0; i < len(job.Messages) && err == nil; i++ {
			err = h.onProbation(ctx, job.part(job.Messages[i:i+1]), run, proven)
		}
	case note.Starts > maxStarts:
		err = h.fail(ctx, job.part(job.Messages), errKillsProcess)
	default:
		err = run(job)
	}

	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), grace)
	defer cancel()
	if err := h.probationEnds.do(ending, note.ID); err != nil {
		h.log.Debug("a note of probation is left for housekeeping", "error", err)
	}
	if err == nil {
		proven.Add(1)
	}
	return err
}

func (h *Handler) startProbations(ctx context.Context, handler int32, notes []*store.Probation) error {
	return h.store.Inbox.StartProbation(ctx, handler, thisProcess, notes)
}
