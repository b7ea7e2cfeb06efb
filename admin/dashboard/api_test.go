package dashboard_test

import (
	"html"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestTheAPIFindsReplaysAndDiscardsDeadLetters(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{})
	ids := s.place(t, order{ID: "a"}, order{ID: "b"}, order{ID: "c"})
	s.await(t, 0, 3, 0)

	first := ask[admin.List](t, s, "GET api/list?Handler=stock&state=+DEAD&since=1+hour&limit=2", "")
	rest := ask[admin.List](t, s, "GET api/list?limit=2&after="+url.QueryEscape(first.Next), "")
	require.Equal(t, []int{3, 2, 1}, []int{first.Total, len(first.Items), len(rest.Items)})
	require.JSONEq(t, `{"ID": "a", "Note": ""}`, string(ask[admin.Details](t, s, "GET api/show?id="+ids[0], "").Items[0].Payload))
	require.Equal(t, admin.StateDead, ask[admin.Trace](t, s, "GET api/trace?id=a", "").Roots[0].Deliveries[0].State)

	dry := ask[admin.Result](t, s, "POST api/discard", `{"filter": {"all": true}, "dry_run": true}`)
	require.Equal(t, []int{3, 0}, []int{dry.Matched, dry.Changed})
	require.Equal(t, 1, ask[admin.Result](t, s, "POST api/discard", `{"filter": {"key": "c"}, "reason": "a test order"}`).Changed)
	s.fixed.Store(true)
	require.Equal(t, 2, ask[admin.Result](t, s, "POST api/replay", `{"filter": {"handler": "stock"}}`).Changed)
	s.await(t, 0, 0, 0)
	require.Equal(t, 1, ask[admin.Result](t, s, "POST api/resend", `{"filter": {"key": "a"}}`).Changed)

	entries := ask[admin.AuditLog](t, s, "GET api/audit", "").Entries
	require.Len(t, entries, 3)
	require.Equal(t, []string{"discard", "http at 127.0.0.1", "a test order"}, []string{entries[2].Action, entries[2].Actor, entries[2].Reason})
}

func TestTheAPIConfirmsAPreviewOnceAndVerifiesAndErases(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{})
	s.place(t, order{ID: "a"})
	s.await(t, 0, 1, 0)
	shown := ask[admin.Result](t, s, "POST api/discard", `{"filter": {"all": true}, "dry_run": true}`)
	s.place(t, order{ID: "b"})
	s.await(t, 0, 2, 0)

	for _, repeated := range []bool{false, true} {
		result := ask[admin.Result](t, s, "POST api/discard", `{"filter": {"all": true}, "reason": "r", "preview": "`+shown.Preview+`"}`)
		require.Equal(t, repeated, result.Repeated)
		require.Equal(t, 1, ask[admin.Outcome](t, s, "GET api/change?id="+result.ID, "").Entry.Changed)
	}
	s.await(t, 0, 1, 0)

	testenv.Until(t, s.db, `SELECT count(*) = 0 FROM tailrace.outbox_events`)
	require.Equal(t, 2, ask[admin.Verification](t, s, "GET api/verify?topic=orders&since=1h", "").Present)
	require.Equal(t, 1, ask[admin.Erasure](t, s, "POST api/erase", `{"filter": {"id": "a", "type": "order"}, "reason": "r"}`).Events)
	require.Equal(t, "a", testenv.Value[string](t, s.db, `SELECT aggregate_id FROM tailrace.outbox_history WHERE erased`))
	require.NotEmpty(t, ask[admin.Checkup](t, s, "GET api/doctor", "").Findings)
}

func TestAPayloadIsDownloadedWholeAndNeverAsAPage(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{ReadOnly: true})
	s.place(t, order{ID: "a"})
	s.await(t, 0, 1, 0)
	const id = "a\"/../\r\né.html"
	payload := strings.Repeat("<html>"+hostile+"\x00\xff", 2000)
	testenv.Exec(t, s.db, `UPDATE tailrace.inbox SET message_id = $1, payload = $2`, id, []byte(payload))

	response, body := s.do(t, "GET payload?handler=stock&id="+url.QueryEscape(id), "")

	require.Equal(t, payload, body)
	for name, want := range map[string]string{
		"Content-Type": "application/octet-stream", "X-Content-Type-Options": "nosniff", "Content-Disposition": "attachment; filename=a_html.bin",
	} {
		require.Equal(t, want, response.Header.Get(name))
	}
}

func TestABadRequestIsExplainedAndChangesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{})
	s.place(t, order{ID: "a"}, order{ID: "b"})
	s.await(t, 0, 2, 0)

	const all = `{"filter": {"all": true}, "reason": "r"}`
	for _, c := range []struct {
		request, body string
		status        int
		says          string
	}{
		{"GET api/trace?id=nothing", "", 404, "nothing"},
		{"GET trace?id=nothing", "", 404, "nothing"},
		{"GET api/trace?id=a&id=b", "", 400, "more than once"},
		{"GET api/trace?id=%00", "", 400, "NUL"},
		{"GET api/list?handlr=stock", "", 400, "handlr"},
		{"GET api/list?state=sleepy", "", 400, "sleepy"},
		{"GET api/list?since=whenever", "", 400, "whenever"},
		{"GET api/list?limit=many", "", 400, "whole number"},
		{"GET api/list?limit=5000", "", 400, "1 to 1000"},
		{"GET api/audit?after=x", "", 400, "no page"},
		{"GET api/discard", all, 404, "POST replay, discard"},
		{"POST api/discard", `{"reason": "r"}`, 400, "nothing says what"},
		{"POST api/discard", `{"filter": {"topic": "orders", "ids": []}, "reason": "r"}`, 400, "ids is empty"},
		{"POST api/discard", `{"filter": {"topic": "orders", "key": ""}}`, 400, "key is empty"},
		{"POST api/resend", `{"filter": {"topic": "orders", "ids": null}}`, 400, "ids is empty"},
		{"POST api/discard", `{"filter": {"ids": ["nothing"]}, "reason": "r"}`, 404, "nothing"},
		{"POST api/discard", `{"filter": {"topic": "orders", "kye": "a"}}`, 400, "kye"},
		{"POST api/discard", `{"filter": {"all": true}, "dryrun": true}`, 400, "dryrun"},
		{"POST api/discard?dry_run=true", all, 400, "no parameters"},
		{"POST api/discard", all + `{"dry_run": true}`, 400, "after top-level value"},
		{"POST api/discard", `{"reason": "` + strings.Repeat("x", 8<<20) + `"}`, 413, "over 8388608 bytes"},
		{"POST discard?topic=orders&key=100%", "shown=2", 400, "percent-encode"},
		{"POST discard?topic=orders&key=a&key=b", "shown=2", 400, "more than once"},
		{"POST api/discard", `{"filter": {"all": true}}`, 400, "needs a reason"},
		{"POST api/discard", `{"filter": {"all": true}, "reason": "r", "dry_run": null}`, 400, "dry_run is null"},
		{"POST api/discard", `{"filter": {"topic": "orders", "until": "0001-01-01T00:00:00Z"}, "reason": "r"}`, 400, "until is empty"},
		{"GET api/list?key=", "", 400, "key is empty"},
		{"GET list?error=", "", 200, "no such product"},
		{"GET list?state=&handler=+&topic=&key=&since=&until=", "", 200, "no such product"},
		{"GET list?since=whenever", "", 400, "This page cannot show that"},
		{"GET nowhere", "", 404, "no such page"},
		{"GET api/change?id=7", "", 404, "no change"},
		{"GET api/payload?id=nothing", "", 404, "nothing"},
		{"GET api/verify?topic=", "", 400, "topic is empty"},
		{"POST api/erase", `{"filter": {"id": "a"}}`, 400, "needs a reason"},
		{"POST api/discard", `{"filter": {"all": true}, "reason": "r", "preview": ""}`, 400, "preview is empty"},
		{"POST api/discard", `{"filter": {"all": true}, "reason": "r", "preview": "x"}`, 400, "damaged"},
		{"POST discard?topic=orders&key=", "reason=r&preview=x", 400, "Key is empty"},
		{"POST discard?topic=orders", "reason=r", 400, "nothing was changed"},
		{"GET discard?topic=orders&shown=2", "", 400, "shown"},
		{"GET discard?topic=orders", "", 200, "Discard 2?"},
	} {
		status, answer := s.call(t, c.request, c.body)
		assert.Equal(t, c.status, status, c.request)
		assert.Contains(t, answer, c.says, c.request)
		assert.NotRegexp(t, `--[a-z]`, answer, "a flag of the command line")
	}
	require.Empty(t, ask[admin.AuditLog](t, s, "GET api/audit", "").Entries)
	s.await(t, 0, 2, 0)
}

func TestTheDashboardsDiscardFormTakesWhatItShowed(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{})
	id := s.place(t, order{"large", strings.Repeat("x", 6000)})[0]
	s.await(t, 1, 0, 0)

	_, page := s.call(t, "GET show?id="+id, "")
	link := html.UnescapeString(regexp.MustCompile(`discard\?[^"]+`).FindString(page))
	page = s.confirm(t, link, "reason=large")

	require.Contains(t, page, "Discarded 1")
}

func TestAReadOnlyServerOffersNoChangeAndMakesNone(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{ReadOnly: true})
	id := s.place(t, order{ID: "a"})[0]
	s.await(t, 0, 1, 0)

	for _, request := range []string{"POST api/replay", "POST api/discard", "POST api/resend", "POST api/erase", "POST replay?key=a", "POST discard?key=a"} {
		status, answer := s.call(t, request, `{"filter": {"key": "a"}}`)
		assert.Equal(t, http.StatusForbidden, status, request)
		assert.Contains(t, answer, "TAILRACE_ADMIN_READ_ONLY", request)
	}
	for _, request := range []string{"GET list", "GET show?id=" + id} {
		_, page := s.call(t, request, "")
		assert.Contains(t, page, "no such product")
		assert.NotContains(t, page, "discard?")
	}
	require.Empty(t, ask[admin.AuditLog](t, s, "GET api/audit", "").Entries)
}

func TestHTMLAndEscapesStayTextOnEveryPageAndInTheAPI(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{})
	ids := s.place(t, order{hostile, hostile}, order{hostile, "held"}, order{ID: "b"},
		order{"large" + hostile, strings.Repeat("x", 6000)}, order{"large" + hostile, "held"})
	s.await(t, 1, 2, 1)
	escaped := url.QueryEscape(hostile)
	s.confirm(t, "discard?key=b", "reason="+escaped)

	for _, path := range []string{
		"list", "list?state=held", "list?error=" + escaped, "show?id=" + ids[0], "show?id=" + ids[3], "trace?id=" + escaped,
		"trace?id=large" + escaped, "trace?id=b", "replay?key=" + escaped, "audit", "change?id=1", "api/list", "api/audit", "api/trace?id=" + escaped,
	} {
		status, answer := s.call(t, "GET "+path, "")
		assert.Equal(t, http.StatusOK, status, answer)
		assert.Contains(t, answer, `\u001b[2J\u009b2J\u202e`, path)
		assert.NotContains(t, answer, "<img src=x", path)
		assert.False(t, strings.ContainsAny(answer, "\x1b\u009b\u202e"), path)
	}
	require.Equal(t, hostile, ask[admin.Details](t, s, "GET api/show?id="+ids[0], "").Items[0].Key, "JSON must still mean the same")
}
