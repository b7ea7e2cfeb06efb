package admin

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/text"
)

// Ending is how a chain of events stands.
type Ending string

// The endings, the gravest first.
const (
	// EndingStuck has a failed event or a dead letter, which waits for an operator.
	EndingStuck Ending = "stuck"
	// EndingWaiting has something that is yet to be sent or applied.
	EndingWaiting Ending = "waiting"
	// EndingDiscarded has something that was given up.
	EndingDiscarded Ending = "discarded"
	// EndingUnknown has nothing open in the part that could be seen.
	EndingUnknown  Ending = "unknown"
	EndingFinished Ending = "finished"
)

var endings = []Ending{EndingStuck, EndingWaiting, EndingDiscarded, EndingUnknown, EndingFinished}

// Conclusion sums up how the chains of a [Trace] ended.
type Conclusion struct {
	Ending Ending `json:"ending"`
	// Summary is in sentences that stand by themselves.
	Summary string `json:"summary"`
	// EventID is the event that the summary tells of, if any.
	EventID string `json:"event_id,omitempty"`
}

// sumUp sets Services and Outcome.
func (t *Trace) sumUp(partial bool) {
	rows := t.Rows()
	var services []string
	for _, e := range rows {
		services = append(services, e.Service)
		for _, d := range e.Deliveries {
			services = append(services, d.Service)
		}
	}
	t.Services = slices.DeleteFunc(distinct(services), func(s string) bool { return s == "" })

	open := t.sagaOutcomes()
	for _, e := range rows {
		open = append(open, t.looseEnds(e.TraceEvent)...)
	}
	for _, p := range silent(t.Peers) {
		open = append(open, Conclusion{Ending: EndingUnknown, Summary: "nothing is open in what was seen, but " + p.Name + " did not answer"})
	}
	if t.Truncated || partial {
		open = append(open, Conclusion{Ending: EndingUnknown, Summary: "nothing is open in what was seen, but there may be more"})
	}
	if len(open) == 0 {
		open = []Conclusion{t.lastStep(rows)}
	}
	t.Outcome = slices.MinFunc(open, func(a, b Conclusion) int { return slices.Index(endings, a.Ending) - slices.Index(endings, b.Ending) })
	if more := len(slices.DeleteFunc(open, func(o Conclusion) bool { return o.Ending != t.Outcome.Ending })) - 1; more > 0 && t.Outcome.Ending != EndingUnknown {
		t.Outcome.Summary += fmt.Sprintf(", and %d more like it", more)
	}
	extent := "1 event"
	if len(rows) != 1 {
		extent = fmt.Sprint(len(rows), " events")
	}
	if len(t.Services) > 1 {
		extent += fmt.Sprint(" in ", len(t.Services), " services")
	}
	ending := string(t.Outcome.Ending)
	t.Outcome.Summary = fmt.Sprintf("%s: %s. The trace has %s.", strings.ToUpper(ending[:1])+ending[1:], t.Outcome.Summary, extent)
}

// looseEnds lists what has not gone all the way of one event.
func (t *Trace) looseEnds(e *TraceEvent) (open []Conclusion) {
	add := func(ending Ending, format string, args ...any) {
		open = append(open, Conclusion{ending, fmt.Sprintf(format, args...), e.ID})
	}
	switch name := e.name(); e.State {
	case StatePublished, StateForeign:
	case StateScheduled:
		add(EndingWaiting, "%s is scheduled for %s", name, stamp(e.DueAt))
	case StateCancelled:
		add(EndingDiscarded, "an operator cancelled %s", name)
	case StateFailed:
		add(EndingStuck, "the broker refused %s", name)
	case StateHeld:
		add(EndingStuck, "%s is held behind a failed event of its key", name)
	case StateDiscarded:
		add(EndingDiscarded, "%s was given up unsent", name)
	default:
		add(EndingWaiting, "%s is %s", name, e.State)
	}
	for _, d := range e.Deliveries {
		switch handler, name := t.HandlerName(d), e.name(); d.State {
		case StateApplied:
		case StateDead:
			add(EndingStuck, "%s is a dead letter of %s", name, handler)
		case StateDiscarded:
			add(EndingDiscarded, "%s was given up for %s", name, handler)
		case StateParked:
			add(EndingWaiting, "%s has parked %s, to try it later", handler, name)
		case StateHeld:
			add(EndingWaiting, "%s holds %s behind an earlier message of its key", handler, name)
		case StateNotReceived:
			if e.State == StatePublished || e.State == StateForeign {
				add(EndingWaiting, "%s has not received %s", handler, name)
			}
		default:
			add(EndingUnknown, "%s no longer has a record of %s", handler, name)
		}
	}
	return open
}

// lastStep tells of the latest event of a trace that has no loose ends.
func (t *Trace) lastStep(rows []TraceRow) Conclusion {
	last := slices.MaxFunc(rows, func(a, b TraceRow) int { return cmp.Or(a.began().Compare(b.began()), a.Depth-b.Depth) })
	var handlers []string
	var at time.Time
	for _, d := range last.Deliveries {
		if handlers = append(handlers, t.HandlerName(d)); d.At.After(at) {
			at = d.At
		}
	}
	if len(handlers) == 0 {
		return Conclusion{EndingFinished, "it ended with " + last.name() + ", which no known handler takes", last.ID}
	}
	summary := fmt.Sprintf("it ended when %s applied %s", strings.Join(handlers, " and "), last.name())
	if start := t.Roots[0].CreatedAt; len(t.Roots) == 1 && !start.IsZero() && at.After(start) {
		summary += ", " + text.Roughly(at.Sub(start)) + " after the first event"
	}
	return Conclusion{EndingFinished, summary, last.ID}
}

// HandlerName names d's handler, with its service if the trace has several or it is a peer's.
func (t Trace) HandlerName(d Delivery) string {
	if d.Service != "" && (len(t.Services) > 1 || d.Peer != "") {
		return d.Handler + " in " + d.Service
	}
	return d.Handler
}

func (e *TraceEvent) name() string { return text.Clip(cmp.Or(e.Type, "event "+e.ID), 300) }
