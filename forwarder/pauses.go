package forwarder

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
	"github.com/tailrace-go/tailrace/internal/wait"
)

// A topic in trouble is paused: its events stay in the table and reads leave
// them out, so it costs the other topics no time and the process no memory. Its
// first unsent event is tried now and then. When that gets through, the reader goes
// back for the rest.

const (
	firstRetry = 50 * time.Millisecond
	lastRetry  = 2 * time.Second
	// No more than maxProbes topics are tried in each firstRetry, however many are paused.
	maxProbes = 32
	// A topic whose send takes longer than this may not keep others from being read.
	slowSend = time.Second
)

type pause struct {
	// unread covers every unsent event of the topic, present or to come.
	unread *holes
	// first is the number of the unsent event that was read first, so none has to go before it.
	first    int64
	reason   string // "" if nothing is wrong with the topic itself
	failures int
	retryAt  time.Time
	// trying means that the pause ends once all that the topic was given is acked.
	trying bool
}

// reviewTopics pauses the topics whose senders have stopped, and resumes those
// that work again.
func (r *reader) reviewTopics() {
	changed := false
	for _, s := range r.senders.takeStopped(!r.inFlight.hasRoom(false) || !r.inFlight.hasRoom(true)) {
		changed = r.pause(s) || changed
	}
	for topic, p := range r.pauses {
		if p.trying && r.senders.done(topic) {
			if p.reason != "" {
				r.term.cfg.Logger.Info("a paused topic takes events again", "topic", topic)
				changed = true
			}
			r.lanes.resume(topic, p.unread, r.firstRows())
			delete(r.pauses, topic)
		}
	}
	if changed {
		reasons := map[string]string{}
		for topic, p := range r.pauses {
			if p.reason != "" {
				reasons[topic] = p.reason
			}
		}
		r.term.reportPaused(reasons)
	}
}

// pause reports whether the topic's reason has changed.
func (r *reader) pause(s stoppage) bool {
	p := r.pauses[s.topic]
	if p == nil {
		p = &pause{unread: r.lanes.take(s.topic)}
		r.pauses[s.topic] = p
	}
	p.first = s.unsent[0].Seq
	lowest := p.first
	for _, e := range s.unsent {
		r.inFlight.release(e.Seq)
		lowest = min(lowest, e.Seq)
	}
	p.unread.rewind(lowest)

	was := p.reason
	if p.reason, p.trying = "", s.err == nil; p.trying { // a send is only slow
		return was != ""
	}
	p.reason = text.Clip(s.err.Error(), maxReasonBytes)
	p.failures++
	p.retryAt = time.Now().Add(wait.Backoff(firstRetry, lastRetry, p.failures))
	if worthLogging(p.failures) {
		r.term.cfg.Logger.Warn("cannot send to a topic; its events wait", "topic", s.topic, "attempts", p.failures, "error", s.err)
	}
	return p.reason != was
}

// probes is some paused topics that are due, and the first events of those that still have them.
type probes struct {
	pauses []*pause
	events []*store.Event
}

// readProbes asks for the events by number, all in one query. To search for each
// topic's would cross the other topics' events every time.
func (r *reader) readProbes(ctx context.Context, view *store.View) (probes, error) {
	now := time.Now()
	if now.Sub(r.probedAt) < firstRetry {
		return probes{}, nil
	}
	var due []*pause
	for _, p := range r.pauses {
		if !p.trying && now.After(p.retryAt) {
			due = append(due, p)
		}
	}
	if len(due) == 0 {
		return probes{}, nil
	}
	slices.SortFunc(due, func(a, b *pause) int { return a.retryAt.Compare(b.retryAt) })
	due = due[:min(len(due), maxProbes)]
	slices.SortFunc(due, func(a, b *pause) int { return cmp.Compare(a.first, b.first) })
	read := store.Read{MaxRows: len(due), MaxBytes: r.term.cfg.Forwarder.BatchBytes}
	for _, p := range due {
		read.Ranges = append(read.Ranges, store.Range{Lo: p.first, Hi: p.first})
	}
	events, upTo, err := view.Events(ctx, read)
	// Someone may have changed the event's topic by hand.
	events = slices.DeleteFunc(events, func(e *store.Event) bool { return r.pauses[e.Topic] == nil || r.pauses[e.Topic].first != e.Seq })
	return probes{slices.DeleteFunc(due, func(p *pause) bool { return p.first > upTo }), events}, err
}

func (r *reader) sendProbes(due probes) {
	if len(due.pauses) == 0 {
		return
	}
	for _, p := range due.pauses {
		p.trying = true
	}
	r.probedAt = time.Now()
	r.dispatch(due.events, false)
	r.term.nudge.Send()
}
