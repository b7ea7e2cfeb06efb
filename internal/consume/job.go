package consume

import (
	"context"

	"github.com/ThreeDotsLabs/watermill/message"
)

// Job is the work of one transaction or call: a batch of one route, in order. A
// single message is a job of one.
type Job struct {
	Messages []*Message

	// open ends when no further attempt may start: at a stop, or when the partition is
	// given up. An attempt that has started runs on until its messages' context ends.
	open      context.Context
	close     func()
	partition *Partition
	isOldest  bool // it was its partition's oldest ready message
	spills    bool // its messages are only to be moved to the inbox

	handler  *Handler
	attempts *attempts // of this delivery
	// inHandler is set in what the user's code gets, which may pass its context on to
	// another message.
	inHandler bool
	run       *run // set inside dispatch
	// called is where dispatch leaves the function that stores a call's result.
	called *StoreFunc
	stores StoreFunc // that function, in the attempts that run it
}

func newJob(p *Partition, messages []*Message) *Job {
	open, cancel := context.WithCancel(p.open)
	unwatch := context.AfterFunc(messages[0].ctx, cancel)
	return &Job{Messages: messages, open: open, close: func() { unwatch(); cancel() }, partition: p}
}

func (j *Job) first() *Message { return j.Messages[0] }

// part returns a job of some of j's messages, which has made no attempt yet.
func (j *Job) part(messages []*Message) *Job {
	return &Job{Messages: messages, open: j.open, handler: j.handler, attempts: &attempts{}}
}

// callsOutside reports whether the job's next step runs with no transaction open.
func (j *Job) callsOutside() bool {
	return j.first().route != nil && j.first().route.Outside && !j.storesResult()
}

// storesResult reports whether the job's call is made, and its result is yet to be stored.
func (j *Job) storesResult() bool { return j.first().store != nil }

// mayRetry ends when the job may make no further attempt. One that has a result to
// store goes on into a stop, or its call would be made again.
func (j *Job) mayRetry() context.Context {
	if j.storesResult() {
		return j.first().ctx
	}
	return j.open
}

// offer sends msg to a router for the job, and reports whether it was acked.
func (j *Job) offer(msg *message.Message, router chan<- *message.Message) bool {
	ctx := msg.Context()
	select {
	case router <- msg:
	case <-j.open.Done():
		return false
	}
	select {
	case <-msg.Acked():
	case <-msg.Nacked():
	case <-ctx.Done():
	}
	return isClosed(msg.Acked())
}

type jobKey struct{}

func withJob(ctx context.Context, j *Job) context.Context { return context.WithValue(ctx, jobKey{}, j) }

func jobFrom(ctx context.Context) *Job {
	job, _ := ctx.Value(jobKey{}).(*Job)
	return job
}

// pass calls the next step of the chain for j, with a copy of msg. As in Watermill,
// a nack is a failure whatever the step returns.
func (j *Job) pass(ctx context.Context, next message.HandlerFunc, msg *message.Message) ([]*message.Message, error) {
	return call(next, copyFor(withJob(ctx, j), msg))
}

func call(fn message.HandlerFunc, msg *message.Message) ([]*message.Message, error) {
	produced, err := fn(msg)
	if err == nil && isClosed(msg.Nacked()) {
		return nil, errNacked
	}
	return produced, err
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
