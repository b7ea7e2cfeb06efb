package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/tailrace-go/tailrace/internal/store"
)

// List returns the failed events and dead letters that fit the filter: the events
// first, then each handler's messages, the oldest first.
func (a *Admin) List(ctx context.Context, filter Filter, page Page) (List, error) {
	filter, err := filter.tidy()
	if err != nil {
		return List{}, err
	}
	pages, err := newPager(page)
	if err != nil {
		return List{}, err
	}
	var list List
	groups, topics := grouping{}, map[string]bool{}
	err = a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) error {
		chosen, err := filter.resolve(ctx, r)
		if err != nil {
			return err
		}
		list.Handlers = chosen.handlers.current()
		return chosen.each(ctx, r, func(item stuckItem) {
			list.Total++
			topics[item.Topic] = true
			groups.addItem(item.Item)
			pages.add(item)
		})
	})
	if err != nil {
		return List{}, err
	}
	list.Groups, list.TotalGroups, list.Topics = groups.largest(), len(groups), slices.Sorted(maps.Keys(topics))
	pages.fill(&list)
	if list.Total == 0 {
		return list, blameSpaces("key", filter.Key)
	}
	return list, nil
}

// pager keeps one page of a stream of items.
type pager struct {
	Page
	cursor  target
	items   []stuckItem
	skipped int
}

func newPager(page Page) (*pager, error) {
	page, err := page.tidy()
	if err != nil {
		return nil, err
	}
	p := &pager{Page: page}
	if _, err := fmt.Sscanf(page.cursor()+"\n", "%d-%d\n", &p.cursor.Handler, &p.cursor.Seq); err != nil && page.cursor() != "" {
		return nil, page.unknown()
	}
	return p, nil
}

func (p *pager) add(item stuckItem) {
	order := item.target.compare(p.cursor)
	switch {
	case p.After != "" && order <= 0:
		p.skipped++
	case len(p.items) < p.Limit: // going back, this also fills up the first page
		p.items = append(p.items, item)
	case p.Before != "" && order < 0:
		p.items = append(p.items[1:], item)
		p.skipped++
	}
}

func (p *pager) fill(list *List) {
	list.Items, list.Skipped = make([]Item, len(p.items)), p.skipped
	for i, item := range p.items {
		list.Items[i] = item.Item
	}
	first := target{Handler: p.cursor.Handler, Seq: p.cursor.Seq + 1} // for a page whose items have all gone
	if len(p.items) > 0 {
		first = p.items[0].target
	}
	if p.skipped > 0 {
		list.Previous = first.cursor()
	}
	if p.skipped+len(p.items) < list.Total {
		list.Next = p.items[len(p.items)-1].target.cursor()
	}
}

type handlerName struct {
	Name            string
	ID              int32 `json:"handler_id"`
	Latest, Retired bool
}

// handlerNames is every name that a handler has had.
type handlerNames []handlerName

func (names handlerNames) current() (current []string) {
	for _, h := range names {
		if h.Latest {
			current = append(current, h.Name)
		}
	}
	return current
}

func (names handlerNames) byID(id int32) handlerName {
	if i := slices.IndexFunc(names, func(h handlerName) bool { return h.ID == id && h.Latest }); i >= 0 {
		return names[i]
	}
	return handlerName{}
}

// find takes any name that a handler has had, and returns the present one.
func (names handlerNames) find(name string) (handlerName, error) {
	switch i := slices.IndexFunc(names, func(h handlerName) bool { return h.Name == name }); {
	case i >= 0:
		return names.byID(names[i].ID), nil
	case len(names) == 0:
		return handlerName{}, notFound("there is no handler %q: none has run on this database", name)
	}
	return handlerName{}, notFound("there is no handler %q: use one of %s", name, strings.Join(names.current(), ", "))
}

// selection is a filter, split into what the database checks and what is checked here.
type selection struct {
	store.Stuck
	terms    []string
	group    string
	handlers handlerNames
}

func (f Filter) resolve(ctx context.Context, r *store.Report) (s selection, err error) {
	s.Stuck = store.Stuck{
		States: []string{string(StateFailed), string(StateDead)},
		IDs:    spellings(f.IDs), Topic: f.Topic, Key: f.Key, Since: f.Since, Until: f.Until,
	}
	if s.terms, s.group = searchTerms(fold(f.Error)), f.Group; f.State != "" {
		s.States = []string{string(f.State)}
	}
	if s.handlers, err = store.Rows[handlerName](ctx, r, store.HandlerNames()); err != nil || f.Handler == "" {
		return s, err
	}
	handler, err := s.handlers.find(f.Handler)
	s.Handler = handler.ID
	return s, err
}

// stuckItem is an Item with its place in a list.
type stuckItem struct {
	Item
	target target
}

func (s selection) each(ctx context.Context, r *store.Report, visit func(stuckItem)) error {
	return r.EachStuck(ctx, s.Stuck, func(row store.StuckRow) {
		if len(s.terms) > 0 {
			folded := fold(row.Error)
			if slices.ContainsFunc(s.terms, func(term string) bool { return !hasTerm(folded, term) }) {
				return
			}
		}
		if item := s.handlers.item(row); s.group == "" || s.group == item.Group {
			visit(item)
		}
	})
}

func (names handlerNames) item(row store.StuckRow) stuckItem {
	item := Item{
		ID: row.ID, State: State(row.State), Topic: row.Topic, Handler: names.byID(row.Owner).Name, Key: keyText(row.Key), Type: row.Type,
		At: row.FailedAt, Attempts: row.Attempts, Error: row.Error, NextAttemptAt: row.NextAttemptAt,
	}
	item.Group = item.groupFor(row.Owner)
	version := row.WrittenIn
	if item.State == StateParked || item.State == StateHeld {
		// Each attempt writes to its row. It is what was shown while it fails in the same way.
		version = versionOf(item.Group)
	}
	return stuckItem{item, target{Handler: row.Handler, Seq: row.Seq, ID: row.ID, Version: version}}
}
