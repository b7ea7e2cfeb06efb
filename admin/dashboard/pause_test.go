package dashboard_test

import (
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
)

func TestTheAPIAndThePagesPauseAndResume(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{})
	<-s.app.Running()
	blocks := func() []admin.Block { return ask[admin.Status](t, s, "GET api/status", "").Handlers[0].Blocks }
	page := func(request, body string) string {
		status, answer := s.call(t, request, body)
		require.Equal(t, http.StatusOK, status, answer)
		return answer
	}
	for _, rest := range []string{``, `, "reason": "r", "for": ""`, `, "reason": "r", "for": null`, `, "reason": "r", "for": 60`,
		`, "reason": "r", "for": "0s"`, `, "reason": "r", "dry_run": null`, `, "reason": "r", "until": "2h"`,
	} {
		status, answer := s.call(t, "POST api/pause", `{"handler": "stock"`+rest+`}`)
		require.Equal(t, http.StatusBadRequest, status, answer)
	}
	require.True(t, ask[admin.Result](t, s, "POST api/pause", `{"handler": "stock", "dry_run": true}`).DryRun)
	require.Contains(t, page("GET pause?handler=stock", ""), "Pause stock?")
	require.Empty(t, blocks())

	require.Equal(t, 1, ask[admin.Result](t, s, "POST api/pause", `{"handler": "stock", "reason": "r", "for": "2h"}`).Changed)
	pause := blocks()[0]
	require.Equal(t, 2*time.Hour, pause.Until.Sub(pause.Since))
	require.Contains(t, s.confirm(t, "resume?handler=stock", "reason="), "Resumed stock")
	require.Contains(t, page("GET ", ""), `href="pause?handler=stock"`)

	require.Contains(t, s.confirm(t, "pause?handler=stock", "for=&reason="+url.QueryEscape(hostile)), "Paused stock")
	overview := page("GET ", "")
	require.Contains(t, overview, `href="resume?handler=stock"`)
	require.Contains(t, overview, "until it is resumed: &#34;&gt;&lt;img")
	require.Equal(t, 1, ask[admin.Result](t, s, "POST api/resume", `{"handler": "stock"}`).Changed)
	require.Empty(t, blocks())
}

func TestAReadOnlyDashboardPausesNothing(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{ReadOnly: true})
	<-s.app.Running()
	for request, body := range map[string]string{
		"POST api/pause": `{"handler": "stock", "reason": "r"}`, "POST api/resume": `{"handler": "stock"}`,
		"POST pause?handler=stock": "reason=r", "POST resume?handler=stock": "reason=r",
	} {
		status, answer := s.call(t, request, body)
		require.Equal(t, http.StatusForbidden, status, answer)
	}
	_, overview := s.call(t, "GET ", "")
	require.NotContains(t, overview, "pause?handler")
}
