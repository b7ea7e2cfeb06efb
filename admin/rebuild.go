package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tailrace-go/tailrace/internal/store"
)

// Rebuild has a handler apply its messages again from its start, under the same name. What
// it had applied before publishes no events and makes no outside calls. Discarded messages
// stay so, for as long as the inbox knows them.
//
// The tables of its read model are truncated in the same transaction, so instances can
// go on running. A handler with parked messages or dead letters is refused.
func (a *Admin) Rebuild(ctx context.Context, handler string, truncate []string, change Change) (Result, error) {
	s, err := a.prepareSeek(ctx, "rebuild", handler, change)
	if err != nil {
		return Result{}, err
	}
	if len(s.shared) > 0 {
		r := s.shared[0]
		return Result{}, invalid("handler %s has routes that began in handler %s, so the two share an inbox and cannot be rebuilt apart: "+
			"build the read model with a new handler", r.Handler, r.Reader)
	}
	if err := a.checkNoSagas(ctx, s.handler); err != nil {
		return Result{}, err
	}
	tables, err := a.findTables(ctx, truncate)
	if err != nil {
		return Result{}, err
	}
	backlog, err := ask[HandlerStatus](ctx, a, store.Timeout, store.HandlerBacklog())
	if err != nil {
		return Result{}, err
	}
	if i := slices.IndexFunc(backlog, func(h HandlerStatus) bool { return h.Handler == s.handler.Name }); i >= 0 {
		if err := s.checkResolved(int(backlog[i].Parked + backlog[i].Held + backlog[i].Dead)); err != nil {
			return Result{}, err
		}
	}
	if err := s.locate(ctx, Destination{}); err != nil {
		return Result{}, err
	}
	s.warnOfRebuild(tables)
	return s.carryOut(ctx, describe("truncate", strings.Join(tables, ", ")), func(ctx context.Context, tx store.Tx) error {
		unresolved, err := a.store.Positions.Unresolved(ctx, tx, s.handler.ID)
		if err != nil {
			return err
		}
		if err := s.checkResolved(unresolved); err != nil {
			return err
		}
		// Again under the lock, or a record that was applied meanwhile would lie past the rebuild.
		if err := s.locate(ctx, Destination{}); err != nil {
			return err
		}
		if err := a.store.Truncate(ctx, tx, tables); err != nil {
			return fmt.Errorf("truncate %s: %w", strings.Join(tables, ", "), err)
		}
		return a.store.Positions.Seek(ctx, tx, s.handler.ID, s.moves, true)
	})
}

// checkResolved refuses because such a message would run ahead of the older ones of its key,
// and to drop it would lose it if Kafka no longer has it.
func (s *seeking) checkResolved(unresolved int) error {
	if unresolved == 0 {
		return nil
	}
	return invalid("handler %s has %d parked, held or dead messages: replay or discard them first", s.handler.Name, unresolved)
}

func (s *seeking) warnOfRebuild(tables []string) {
	if len(tables) == 0 {
		s.warn("no table is emptied, so the messages are applied on top of what is there: name the read model's tables with --truncate")
	} else {
		s.warn("all rows of %s are deleted", strings.Join(tables, ", "))
	}
	for _, sub := range s.subscriptions {
		if slices.ContainsFunc(s.moves, func(m store.Jump) bool { return m.Topic == sub.Topic && m.To > max(sub.StartOffsets[m.Partition], 0) }) {
			s.warn("Kafka no longer has the oldest records of topic %s, so the read model will lack them", sub.Topic)
		}
	}
}

func (a *Admin) findTables(ctx context.Context, names []string) (tables []string, err error) {
	for _, name := range names {
		if err := tidyText("table", &name); err != nil {
			return nil, err
		}
		const syntaxError, invalidName, otherDatabase = "42601", "42602", "0A000"
		found, err := ask[struct{ Name string }](ctx, a, store.Timeout, a.store.UserTable(name))
		if err != nil && !slices.Contains([]string{syntaxError, invalidName, otherDatabase}, store.SQLState(err)) {
			return nil, err
		}
		if len(found) == 0 {
			return nil, notFound("there is no table %q outside Tailrace's schema: name it as in SQL, with its schema or quotes if it needs them", name)
		}
		tables = append(tables, found[0].Name)
	}
	return tables, nil
}
