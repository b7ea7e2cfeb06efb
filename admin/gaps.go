package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// Gap is records that Kafka lost, and that a handler may never have read.
type Gap struct {
	Handler   string `json:"handler"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Cause is expired for the offsets from From to just before To. It is truncated for a
	// log that was cut back to From after the handler had reached To, and replaced for a
	// topic that was made again then. What those held past To is not known.
	Cause string `json:"cause"`
	From  int64  `json:"from_offset"`
	To    int64  `json:"to_offset"`
	// FoundAt is zero until the handler has come to the gap. Only then can it be accepted.
	FoundAt time.Time `json:"found_at,omitzero"`
}

// String says what happened, in a sentence.
func (g Gap) String() string {
	place := fmt.Sprintf("Handler %s has a gap in partition %d of topic %s: ", g.Handler, g.Partition, g.Topic)
	switch store.GapCause(g.Cause) {
	case store.GapTruncated:
		return place + fmt.Sprintf("the log was cut back after the handler had reached offset %d, and it went on from %d.", g.To, g.From)
	case store.GapReplaced:
		return place + fmt.Sprintf("the topic was deleted and made again after the handler had reached offset %d.", g.To)
	case store.GapExpired:
	}
	return place + fmt.Sprintf("offsets %d to %d were deleted before it had applied them.", g.From, g.To-1)
}

// Fix says what an operator does about it.
func (g Gap) Fix() string {
	if g.FoundAt.IsZero() {
		return "Get the handler going before more expires."
	}
	return "Resend what is missing, and then: tailrace accept-gaps " + text.ShellWord(g.Handler) + " --reason WHY"
}

// SharedGroup is a handler whose consumer group has members on several databases, as
// when a service runs on a restored copy. Each database gets every record.
type SharedGroup struct {
	Handler string `json:"handler"`
	// Hosts are the members' addresses, for each database.
	Hosts [][]string `json:"hosts"`
}

// String says what is going on, and what to do.
func (s SharedGroup) String() string {
	lists := make([]string, len(s.Hosts))
	for i, hosts := range s.Hosts {
		lists[i] = strings.Join(hosts, ", ")
	}
	return fmt.Sprintf("Handler %s runs on %d databases, from %s. Each applies every record, makes its calls and publishes its events. "+
		"Stop the service that runs on a copy, or give it another Kafka.", s.Handler, len(lists), strings.Join(lists, " and from "))
}

// AcceptGaps takes a handler's gaps out of the status, once what was lost has been
// resent or given up. The result's warnings describe them.
func (a *Admin) AcceptGaps(ctx context.Context, handler string, change Change) (Result, error) {
	change, err := change.tidy()
	if err != nil {
		return Result{}, err
	}
	if err := change.checkFinal("accepting a gap"); err != nil {
		return Result{}, err
	}
	type row struct {
		Gap
		HandlerID int32 `json:"handler_id"`
	}
	var gaps []row
	err = a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) error {
		named, err := handlerNamed(ctx, r, handler)
		if err != nil {
			return err
		}
		gaps, err = store.Rows[row](ctx, r, store.OpenGaps())
		gaps = slices.DeleteFunc(gaps, func(g row) bool { return g.HandlerID != named.ID })
		return err
	})
	if err != nil {
		return Result{}, err
	}
	result := Result{DryRun: true, Matched: len(gaps)}
	var places []string
	for _, g := range gaps {
		result.Warnings = append(result.Warnings, strings.TrimSuffix(g.String(), "."))
		places = append(places, fmt.Sprintf("%s/%d:%s:%d-%d", g.Topic, g.Partition, g.Cause, g.From, g.To))
	}
	if change.DryRun {
		return result, nil
	}
	if len(gaps) > 0 && change.Confirm != nil && !change.Confirm(result) {
		return result, ErrDeclined
	}
	entry, err := a.store.Audit.Change(ctx, func(ctx context.Context, tx store.Tx) (store.AuditEntry, error) {
		entry := store.AuditEntry{
			Actor: change.Actor, Action: "accept-gaps", Reason: change.Reason,
			Target: describe("handler", strings.TrimSpace(handler), "gaps", strings.Join(places, " ")),
		}
		for _, g := range gaps {
			n, err := a.store.Positions.AcceptGap(ctx, tx, g.HandlerID, g.Topic, g.Partition, store.Gap{Cause: store.GapCause(g.Cause), From: g.From, To: g.To})
			if entry.Changed += int(n); err != nil {
				return entry, err
			}
		}
		return entry, nil
	})
	if err != nil {
		return Result{}, explain(err)
	}
	result.DryRun, result.Changed = false, entry.Changed
	return result, nil
}

// handlerNamed finds a handler by any name that it has had, and returns its latest.
func handlerNamed(ctx context.Context, r *store.Report, name string) (handlerName, error) {
	if err := tidyText("handler", &name); err != nil {
		return handlerName{}, err
	}
	if name == "" {
		return handlerName{}, invalid("no handler is named: give one")
	}
	names, err := store.Rows[handlerName](ctx, r, store.HandlerNames())
	if err != nil {
		return handlerName{}, err
	}
	return handlerNames(names).find(name)
}

// storedPosition is a handler's position in one partition.
type storedPosition struct {
	Handler   int32  `json:"handler_id"`
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	TopicID   string `json:"topic_id"`
	Offset    int64  `json:"next_offset"`
}

// readSubscriptions returns what each running handler reads, and how far it has got.
func readSubscriptions(ctx context.Context, r *store.Report) ([]subscription, error) {
	subscriptions, err := store.Rows[subscription](ctx, r, store.Subscriptions())
	if err != nil {
		return nil, err
	}
	positions, err := store.Rows[storedPosition](ctx, r, store.StoredPositions())
	for i, s := range subscriptions {
		for _, p := range positions {
			if p.Handler == s.HandlerID && p.Topic == s.Topic {
				subscriptions[i].positions = append(subscriptions[i].positions, p)
			}
		}
	}
	return subscriptions, err
}
