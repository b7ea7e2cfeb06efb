package admin

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/store"
)

// AuditLog is a page of the audit log, the newest entry first.
type AuditLog struct {
	Entries []AuditEntry `json:"entries"`
	// Next is the [Page.After] of the following page, and Previous the [Page.Before] of
	// the one before, if there is one.
	Next     string `json:"next,omitempty"`
	Previous string `json:"previous,omitempty"`
}

// AuditEntry is one change.
type AuditEntry struct {
	// ID is for [Admin.Outcome].
	ID int64     `json:"id"`
	At time.Time `json:"at"`
	// Actor is who the caller said it was; DatabaseUser, who it logged in as.
	Actor        string `json:"actor"`
	DatabaseUser string `json:"database_user"`
	Action       string `json:"action"`
	// Target is what was asked for. Groups and IDs are what that turned out to be:
	// the 100 largest groups, and in the log the first 1,000 ids.
	Target  string   `json:"target"`
	Reason  string   `json:"reason"`
	Changed int      `json:"changed"`
	Groups  []Group  `json:"groups,omitempty"`
	IDs     []string `json:"ids,omitempty"`
}

// entryRow is an entry with the rows of the table that it is made of.
type entryRow struct {
	AuditEntry
	ChangeID   string `json:"change_id"`
	Rows       []int64
	PartGroups [][]Group `json:"part_groups"`
}

func (e entryRow) grouping() grouping {
	groups := grouping{}
	for _, group := range slices.Concat(e.PartGroups...) {
		groups.add(group)
	}
	return groups
}

// complete adds the groups and a stretch of the ids, and also returns how many ids there are.
func (e entryRow) complete(ctx context.Context, r *store.Report, skip, limit int) (AuditEntry, int, error) {
	found, err := store.Row[struct {
		Total int
		IDs   []string
	}](ctx, r, store.AuditIDs(e.Rows, skip, limit))
	e.Groups, e.IDs = e.grouping().largest(), found.IDs
	return e.AuditEntry, found.Total, err
}

// Audit lists the changes that operators have made.
func (a *Admin) Audit(ctx context.Context, page Page) (AuditLog, error) {
	return a.SearchAudit(ctx, "", page)
}

// SearchAudit is [Admin.Audit] for the entries that have all the words, as [Filter.Error] takes
// them. A word is the id of something that was changed, or a part of the entry's text.
func (a *Admin) SearchAudit(ctx context.Context, words string, page Page) (AuditLog, error) {
	page, err := page.tidy()
	if err := cmp.Or(err, checkSearch("search", words)); err != nil {
		return AuditLog{}, err
	}
	from := int64(math.MaxInt64)
	if page.cursor() != "" {
		if from, err = strconv.ParseInt(page.cursor(), 10, 64); err != nil {
			return AuditLog{}, page.unknown()
		}
	}
	log := AuditLog{Entries: []AuditEntry{}}
	err = a.report(ctx, store.Timeout, func(ctx context.Context, r *store.Report) error {
		search, err := newAuditSearch(ctx, r, words)
		if err != nil {
			return err
		}
		rows, err := search.page(ctx, page, from, &log)
		for _, row := range rows {
			entry, _, err := row.complete(ctx, r, 0, maxIDs)
			if err != nil {
				return err
			}
			log.Entries = append(log.Entries, entry)
		}
		return err
	})
	return log, err
}

type auditSearch struct {
	report *store.Report
	// terms are folded. Each leads to the rows that have it as an id.
	terms map[string]map[int64]bool
}

func newAuditSearch(ctx context.Context, r *store.Report, words string) (auditSearch, error) {
	s := auditSearch{r, map[string]map[int64]bool{}}
	for _, term := range searchTerms(words) {
		rows, err := store.Rows[struct{ ID int64 }](ctx, r, store.AuditRowsNaming(spellings([]string{term, fold(term), strings.ToUpper(term)})))
		if err != nil {
			return s, err
		}
		named := map[int64]bool{}
		for _, row := range rows {
			named[row.ID] = true
		}
		s.terms[fold(term)] = named
	}
	return s, nil
}

func (s auditSearch) matches(e entryRow) bool {
	texts := []string{e.Actor, e.DatabaseUser, e.Action, e.Target, e.Reason}
	for _, g := range e.grouping() {
		texts = append(texts, g.ID, g.Handler, g.Topic, g.Pattern)
	}
	text := fold(strings.Join(texts, "\n"))
	for term, named := range s.terms {
		if !hasTerm(text, term) && !slices.ContainsFunc(e.Rows, func(row int64) bool { return named[row] }) {
			return false
		}
	}
	return true
}

// page returns the rows of a page, and gives log its Next and Previous.
func (s auditSearch) page(ctx context.Context, page Page, from int64, log *AuditLog) ([]entryRow, error) {
	newer := page.After != ""
	if page.Before != "" {
		// The page is the one that follows the first entry that it has no room for.
		above, err := s.find(ctx, store.AuditAfter, from, page.Limit+1)
		if err != nil {
			return nil, err
		}
		if from, newer = math.MaxInt64, len(above) > page.Limit; newer {
			from = above[page.Limit].ID
		}
	}
	rows, err := s.find(ctx, store.AuditBefore, from, page.Limit+1)
	if newer {
		log.Previous = strconv.FormatInt(from-1, 10)
	}
	if len(rows) > page.Limit {
		rows, log.Next = rows[:page.Limit], strconv.FormatInt(rows[page.Limit-1].ID, 10)
	}
	return rows, err
}

// find reads on from an id until it has n entries that match.
func (s auditSearch) find(ctx context.Context, next func(id int64, limit int) store.Query, from int64, n int) (found []entryRow, err error) {
	for batch := n; ; batch = maxPage {
		rows, err := store.Rows[entryRow](ctx, s.report, next(from, batch))
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			if from = row.ID; len(found) < n && s.matches(row) {
				found = append(found, row)
			}
		}
		if len(found) == n || len(rows) < batch {
			return found, nil
		}
	}
}
