package admin

import (
	"context"
	"slices"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// HandlerReport is all that is known of one handler.
type HandlerReport struct {
	HandlerStatus
	// At is the database's time.
	At time.Time `json:"at"`
	// Verdict is that of the whole [Status], and Problems are those of this handler alone.
	Verdict  Verdict        `json:"verdict"`
	Problems []Problem      `json:"problems"`
	Routes   []HandlerRoute `json:"routes"`
	Skipped  []SkippedType  `json:"skipped"`
}

// HandlerRoute is a type of event that a handler takes from a topic.
type HandlerRoute struct {
	Topic string `json:"topic"`
	// Type is empty for every type.
	Type string `json:"type,omitempty"`
	// From is the handler that the route has moved from, whose consumer group still reads it.
	From string `json:"from,omitempty"`
}

// Handler reports on one handler, by any name that it has had.
func (a *Admin) Handler(ctx context.Context, name string) (HandlerReport, error) {
	var named handlerName
	var routes []HandlerRoute
	err := a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) (err error) {
		if named, err = handlerNamed(ctx, r, name); err != nil {
			return err
		}
		routes, err = store.Rows[HandlerRoute](ctx, r, store.HandlerRoutes(named.ID))
		return err
	})
	if err != nil {
		return HandlerReport{}, err
	}
	s, err := a.Status(ctx)
	if err != nil {
		return HandlerReport{}, err
	}
	name = named.Name
	report := HandlerReport{
		HandlerStatus: HandlerStatus{Handler: name, Retired: true, Topics: []string{}, Instances: []Instance{}}, // unless the status lists it
		At:            s.At, Verdict: s.Verdict, Routes: routes,
		Skipped: keep(s.Skipped, func(k SkippedType) bool { return k.Handler == name }),
	}
	if s.Handlers = keep(s.Handlers, func(h HandlerStatus) bool { return h.Handler == name }); len(s.Handlers) > 0 {
		report.HandlerStatus = s.Handlers[0]
	}
	s.Gaps = keep(s.Gaps, func(g Gap) bool { return g.Handler == name })
	s.Waiting = keep(s.Waiting, func(w AwaitedRoute) bool { return w.Handler == name })
	s.AwaitedStarts = keep(s.AwaitedStarts, func(w AwaitedStart) bool { return w.Handler == name })
	s.SharedGroups = keep(s.SharedGroups, func(g SharedGroup) bool { return g.Handler == name })
	report.Problems = keep(s.Judge().Problems, func(p Problem) bool { return slices.Contains(p.Handlers, name) })
	return report, nil
}

// keep returns the entries that fit. It is never nil, so that it is a list in JSON too.
func keep[T any](list []T, fits func(T) bool) []T {
	return slices.DeleteFunc(append([]T{}, list...), func(entry T) bool { return !fits(entry) })
}
