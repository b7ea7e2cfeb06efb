package forwarder

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// A topic in trouble is paused: its events stay in the table and reads leave
// them out, so it costs the other topics no time and the process no memory. Its
// oldest event is tried now and then. When that gets through, the reader goes
// back for the rest.

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 2 * time.Second
	// A topic whose send takes longer than this may not keep others from being read.
	slowSend = time.Second
)

type pause struct {
	// from is at or below every unsent event of the topic, present or to come.
	from     int64
	reason   error // nil if nothing is wrong with the topic itself
	failures int
	retryAt  time.Time
	// trying means that the pause ends once all that the topic was given is acked.
	trying bool
}

func (r *reader) pausedTopics() []string { return slices.Collect(maps.Keys(r.pauses)) }

// reviewTopics pauses the topics whose senders have stopped, and resumes those
// that work again.
func (r *reader) reviewTopics() {
	changed := false
	for _, s := range r.senders.takeStopped(r.congested()) {
		r.pause(s)
		changed = true
	}
	for topic, p := range r.pauses {
		if p.trying && r.senders.done(topic) {
			if p.reason != nil {
				r.term.cfg.Logger.Info("a paused topic takes events again", "topic", topic)
			}
			r.holes.rewind(p.from)
			delete(r.pauses, topic)
			changed = true
		}
	}
	if changed {
		reasons := map[string]string{}
		for topic, p := range r.pauses {
			if p.reason != nil {
				reasons[topic] = text.Clip(p.reason.Error(), maxReasonBytes)
			}
		}
		r.term.reportPaused(reasons)
	}
}

func (r *reader) pause(s stoppage) {
	p := r.pauses[s.topic]
	if p == nil {
		p = &pause{from: r.holes.floor()}
		r.pauses[s.topic] = p
	}
	dropped := make([]int64, len(s.unsent))
	for i, e := range s.unsent {
		dropped[i], p.from = e.Seq, min(p.from, e.Seq)
	}
	r.release(dropped)

	p.reason, p.trying = s.err, s.err == nil
	if p.trying { // a send is only slow, or an event was refused
		return
	}
	p.failures++
	p.retryAt = time.Now().Add(wait.Backoff(firstRetry, lastRetry, p.failures))
	if worthLogging(p.failures) {
		r.term.cfg.Logger.Warn("cannot send to a topic; its events wait", "topic", s.topic, "attempts", p.failures, "error", s.err)
	}
}

// probeTopics sends the oldest event of each paused topic that is due.
func (r *reader) probeTopics(ctx context.Context, view *store.View) error {
	for topic, p := range r.pauses {
		if p.trying || time.Now().Before(p.retryAt) {
			continue
		}
		oldest, _, err := view.Events(ctx, store.Read{
			Ranges: []store.Range{{Lo: p.from, Hi: store.Unbounded}}, Only: topic, MaxRows: 1, MaxBytes: 1,
		})
		if err != nil {
			return err
		}
		// An event that is acked but not yet moved would prove nothing.
		if len(oldest) > 0 && r.inFlight[oldest[0].Seq] > 0 {
			continue
		}
		p.trying = true
		r.dispatch(oldest)
		r.term.nudge.Send()
	}
	return nil
}
