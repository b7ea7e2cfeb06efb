package admin_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
)

func TestAChangeIsOneEntryThatIsFoundByWhatItChanged(t *testing.T) {
	r := newRig(t)
	r.exec(`INSERT INTO tailrace.audit (actor, action, target, reason, changed, ids) VALUES ('zoë', 'replay', 'group="73ade1ad5a"', 'old', 1, '{first}')`)
	r.deadLetters("mail", 1100, "no mailbox for user%s@example.com")
	r.deadLetters("stock", 1, "bug %s")
	list, err := r.List(r.ctx, admin.Filter{}, admin.Page{})
	require.NoError(t, err)
	require.NoError(t, errorOf(r.Discard(r.ctx, admin.Filter{Group: list.Groups[0].ID}, onCall)))

	log := r.auditLog()
	require.Len(t, log, 2)
	g := log[0].Groups[0]
	require.Equal(t, "1100 1100 mail orders no mailbox for #", fmt.Sprint(log[0].Changed, g.Count, " "+g.Handler+" "+g.Topic+" "+g.Summary))
	require.Equal(t, "0", r.value(`SELECT count(*) FROM tailrace.change_parts WHERE detail::text LIKE '%example.com%'`), "no erase reaches it")
	for words, want := range map[string][]admin.AuditEntry{
		"MAILBOX orders mail": log[:1], "m-1100": log[:1], "discard M-3": log[:1], g.ID: log[:1], "first ZOË": log[1:], "73ade1ad5a": log[1:],
		"m-1101": {}, "mail old": {},
	} {
		found, err := r.SearchAudit(r.ctx, words, admin.Page{})
		require.NoError(t, err)
		require.Equal(t, want, found.Entries, words)
	}

	var all []string
	for page := (admin.Page{Limit: 400, After: "0"}); page.After != ""; {
		outcome, err := r.Outcome(r.ctx, fmt.Sprint(log[0].ID+2), page) // a trace gives any of its rows
		require.NoError(t, err)
		all, page.After = append(all, outcome.Entry.IDs...), outcome.Next
	}
	require.Len(t, all, 1100)
	for i, id := range all {
		require.Equal(t, fmt.Sprint("m-", i+1), id)
	}
	old, err := r.Outcome(r.ctx, fmt.Sprint(log[1].ID), admin.Page{})
	require.NoError(t, err)
	require.Equal(t, log[1], old.Entry)
}

func TestTheAuditLogPagesBothWays(t *testing.T) {
	r := newRig(t)
	r.exec(`INSERT INTO tailrace.audit (actor, action, target, reason, changed)
		SELECT 'ann', (ARRAY['pause', 'resume'])[n % 2 + 1], '', n, 1 FROM generate_series(1, 10) n`)
	page := func(p admin.Page, want string) admin.AuditLog {
		p.Limit = 2
		log, err := r.SearchAudit(r.ctx, "pause", p)
		require.NoError(t, err)
		got := ""
		for _, e := range log.Entries {
			got += e.Reason + " "
		}
		require.Equal(t, want, got)
		return log
	}
	first := page(admin.Page{}, "10 8 ")
	last := page(admin.Page{After: page(admin.Page{After: first.Next}, "6 4 ").Next}, "2 ")
	require.Empty(t, first.Previous+last.Next)
	require.Equal(t, first, page(admin.Page{Before: page(admin.Page{Before: last.Previous}, "6 4 ").Previous}, "10 8 "))
}
