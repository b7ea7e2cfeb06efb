package admin_test

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestListGroupsByErrorAndPagesThroughEverythingOnce(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 7, "order o-%s has no stock")
	r.deadLetters("stock", 2, "Invalid JSON at 100%% of byte %s")
	r.deadLetters("mail", 3, "order o-%s has no stock")
	r.exec(`INSERT INTO tailrace.outbox_events (id, topic) VALUES ('e', 'big')`)
	testenv.FailEvents(t, r.db, `id = 'e'`)
	r.exec(`UPDATE tailrace.outbox_failures SET failed_at = now() - interval '3 hours'`)

	seen, page := map[string]int{}, admin.Page{Limit: 5}
	var list admin.List
	for more := true; more; page.After, more = list.Next, list.Next != "" {
		var err error
		list, err = r.List(r.ctx, admin.Filter{}, page)
		require.NoError(t, err)
		require.Equal(t, 13, list.Total)
		for _, item := range list.Items {
			require.Zero(t, seen[item.ID])
			seen[item.ID]++
		}
	}
	require.Len(t, seen, 13)
	require.Len(t, list.Groups, 4)

	hourAgo := time.Now().Add(-time.Hour)
	for want, filters := range map[int][]admin.Filter{
		7:  {{Group: list.Groups[0].ID}, {Handler: "stock", Error: "NO STOCK"}},
		3:  {{Handler: " mail "}},
		2:  {{Error: "%"}, {IDs: []string{"m-1", "e"}}},
		1:  {{State: "FAILED"}, {Topic: "big"}, {Key: "k-2"}, {Until: hourAgo}},
		12: {{Since: hourAgo}, {State: admin.StateDead}},
		0:  {{State: admin.StateHeld}, {Error: "_"}},
	} {
		for _, filter := range filters {
			list, err := r.List(r.ctx, filter, admin.Page{})
			require.NoError(t, err)
			require.Len(t, list.Items, want, "%s", filter)
		}
	}
}

func TestAListPagesBackAsItPagedOnAlsoAfterItsLastPageHasGone(t *testing.T) {
	r := newRig(t)
	r.deadLetters("stock", 5, "bug %s")
	page := func(p admin.Page, want string) admin.List {
		p.Limit = 2
		list, err := r.List(r.ctx, admin.Filter{}, p)
		require.NoError(t, err)
		var got []string
		for _, item := range list.Items {
			got = append(got, item.ID)
		}
		require.Equal(t, want, strings.Join(got, " "))
		return list
	}
	first := page(admin.Page{}, "m-1 m-2")
	second := page(admin.Page{After: first.Next}, "m-3 m-4")
	last := page(admin.Page{After: second.Next}, "m-5")
	require.Empty(t, first.Previous+last.Next)
	require.Equal(t, second, page(admin.Page{Before: last.Previous}, "m-3 m-4"))
	require.Equal(t, first, page(admin.Page{Before: second.Previous}, "m-1 m-2"))

	require.NoError(t, errorOf(r.Discard(r.ctx, ids("m-5"), onCall)))
	page(admin.Page{Before: page(admin.Page{After: second.Next}, "").Previous}, "m-3 m-4")
}

func TestShowSaysWhatAnItemWaitsBehindWhatWaitsBehindItAndWhenItIsTried(t *testing.T) {
	r := newRig(t).withKafka(testenv.FakeKafka(t))
	topic := r.smallTopic()
	r.broken.Store(true)
	r.serve(func(a *app.App) { r.record(a, "stock", topic) })
	parked, held, _ := r.publish(topic, "a", 100), r.publish(topic, "a", 1), r.publish(topic, "a", 2)
	failed, _ := r.publishOversized(topic, "b"), r.publish(topic, "b", 1)
	r.await("all to be stuck", func(s admin.Status) bool { return s.Parked == 1 && s.Held == 2 && s.Failed == 1 })

	for id, want := range map[string]string{
		parked: `^ 2 \S+ \S+Z, in (59m|1h)`, held: "^" + parked + " 1 once the earlier", failed: "^ 1 none, until it is replayed",
	} {
		details, err := r.Show(r.ctx, id)
		require.NoError(t, err)
		d := details.Items[0]
		require.Regexp(t, want, d.HeldBehind+" "+strconv.Itoa(d.HoldsBack)+" "+d.NextAttempt())
	}
}
