package admin_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/testenv"
	"github.com/tailrace-go/tailrace/migrations"
)

func TestSpacesAtTheEndsOfAKeyAreAPartOfIt(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 4, "code 5%s")
	r.exec(`UPDATE tailrace.inbox SET key = (ARRAY['a', 'a ', ' ', 'b'])[seq]::bytea`)
	r.history("plain", "a", "")
	r.history("padded", "a ", "")

	for _, key := range []string{"a ", " "} {
		_, err := r.Discard(r.ctx, admin.Filter{Key: key}, onCall)
		require.NoError(t, err)
	}
	_, err := r.Resend(r.ctx, admin.HistoryFilter{Key: "a "}, onCall)
	require.NoError(t, err)
	for _, filter := range []admin.Filter{{Key: "a "}, {Key: "b\r\n"}} {
		_, err = r.Discard(r.ctx, filter, onCall)
		require.ErrorContains(t, err, "spaces at its ends", "%s", filter)
		_, err = r.List(r.ctx, filter, admin.Page{})
		require.ErrorIs(t, err, admin.ErrNotFound)
	}
	result, err := r.Discard(r.ctx, admin.Filter{Error: "code 5 "}, onCall)
	require.NoError(t, err)
	require.Zero(t, result.Matched, "5 is not 51")
	_, err = r.Resend(r.ctx, admin.HistoryFilter{Key: " a"}, onCall)
	require.ErrorContains(t, err, "spaces at its ends")

	require.Equal(t, "m-1 m-4", r.value(`SELECT string_agg(message_id, ' ' ORDER BY seq) FROM tailrace.inbox WHERE state = 'dead'`))
	require.Equal(t, "padded", r.value(`SELECT string_agg(id, ' ') FROM tailrace.outbox_events`))
}

func TestAnIDIsFoundWithTheSpacesThatItHasOrWithoutThoseThatWerePasted(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 2, "bug %s")
	r.exec(`UPDATE tailrace.inbox SET message_id = 'theirs ' WHERE seq = 1`)

	details, err := r.Show(r.ctx, "theirs ")
	require.NoError(t, err)
	require.Len(t, details.Items, 1)
	result, err := r.Replay(r.ctx, ids("theirs ", " m-2\r\n"), onCall)
	require.NoError(t, err)
	require.Equal(t, 2, result.Changed)
}

func TestNoOperationRunsOnASchemaThatANewerReleaseHasMadeIncompatible(t *testing.T) {
	r := newRig(t).withKafka(testenv.FakeKafka(t))
	r.deadLetters("stock", 1, "bug %s")
	r.history("sent", "k", "")
	r.exec(`INSERT INTO tailrace.migrations (version, name, breaking) VALUES ($1, 'from_the_future', true)`, migrations.Version()+1)

	for i, err := range []error{
		errorOf(r.Status(r.ctx)), errorOf(r.Trace(r.ctx, "k")), errorOf(r.List(r.ctx, admin.Filter{}, admin.Page{})),
		errorOf(r.Show(r.ctx, "m-1")), errorOf(r.Audit(r.ctx, admin.Page{})), errorOf(r.Verify(r.ctx, admin.HistoryFilter{}, admin.VerifyOptions{})),
		errorOf(r.Replay(r.ctx, ids("m-1"), onCall)), errorOf(r.Discard(r.ctx, ids("m-1"), onCall)),
		errorOf(r.Resend(r.ctx, admin.HistoryFilter{Key: "k"}, onCall)), errorOf(r.Erase(r.ctx, admin.Aggregate{ID: "k"}, onCall)),
		errorOf(r.Cleanup(r.ctx, onCall)), r.StopArchiving(r.ctx, onCall),
	} {
		require.ErrorIs(t, err, migrations.ErrIncompatible, i)
	}
	r.requireFindings("problem schema: a newer release")
	require.Empty(t, r.findings("handlers"), "what it would read there may no longer be true")
}

func errorOf[T any](_ T, err error) error { return err }

// FuzzRequests wants each request answered or refused: none may reach the database
// as something that it cannot read, and no term may be dropped.
func FuzzRequests(f *testing.F) {
	r := rigOn(f, testenv.DatabaseURL(f))
	r.deadLetters("stock", 2, "bug %s")
	r.history("sent", "k-1", "m-1")
	f.Add(uint8(0), "m-1", "1-1", int64(0))
	f.Add(uint8(1), " ", "", int64(0))
	f.Add(uint8(2), "orders", "", int64(-62167219200)) // the year 0
	f.Add(uint8(4), `{"a",}\`, "99999999999-1", int64(1<<62))
	f.Add(uint8(0), "{0199C2F4-7A1E-7C3B-9D52-3F6E8B1A4C70}", "-1", int64(1))

	f.Fuzz(func(t *testing.T, field uint8, term, after string, since int64) {
		filter := admin.Filter{IDs: []string{"m-1"}}
		fields := []*string{&filter.IDs[0], (*string)(&filter.State), &filter.Topic, &filter.Handler, &filter.Key, &filter.Error, &filter.Group}
		*fields[int(field)%len(fields)] = term
		if since != 0 {
			filter.Since = time.Unix(since, 0)
		}
		list, err := r.List(r.ctx, filter, admin.Page{})
		if list.Total > 0 && term != "" {
			words := strings.Fields(strings.ReplaceAll(folded(term), `"`, " "))
			require.NotEmpty(t, words, "%s matches", filter)
			for _, word := range words {
				require.Contains(t, "m-1 dead orders stock k-1 bug 1 "+list.Groups[0].ID, word, "%s matches", filter)
			}
		}
		for _, err := range []error{
			err, errorOf(r.List(r.ctx, admin.Filter{}, admin.Page{After: after})), errorOf(r.Audit(r.ctx, admin.Page{After: after})),
			errorOf(r.Show(r.ctx, term)), errorOf(r.SearchAudit(r.ctx, term, admin.Page{Before: after})), errorOf(r.Outcome(r.ctx, term, admin.Page{After: after})),
			errorOf(r.Resend(r.ctx, admin.HistoryFilter{Key: term, Since: filter.Since}, admin.Change{Actor: after, DryRun: true})),
		} {
			if err != nil && !errors.Is(err, admin.ErrNotFound) {
				require.ErrorIs(t, err, admin.ErrInvalid)
			}
		}
	})
}

func folded(term string) string { return strings.ToLower(strings.ToUpper(term)) }
