package dashboard_test

import (
	"net/http"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestSagasAreListedAndTracedAsText(t *testing.T) {
	t.Parallel()
	s := newShop(t, config.Admin{})
	testenv.Exec(t, s.db, `
		INSERT INTO tailrace.sagas (handler_id, id, started_at, data, deadlines, steps, step_count)
		SELECT tailrace.handler_id('checkout'), id, now() - n * interval '1 hour', json_build_object('Note', $1::text), '{"pay": {}}',
			jsonb_build_array(jsonb_build_object('id', 'e-1', 'type', $1::text, 'at', now())), 70
		FROM unnest(ARRAY['younger', $1::text]) WITH ORDINALITY AS s (id, n)`, hostile)

	require.Equal(t, hostile, ask[admin.SagaList](t, s, "GET api/sagas?limit=1", "").Sagas[0].ID)
	require.Contains(t, string(ask[admin.Trace](t, s, "GET api/trace?id=younger", "").Sagas[0].Data), "Note")
	for request, want := range map[string]string{
		"sagas": `(?s)&lt;img.*pay, sent or cancelled.*younger`, "sagas?limit=1&handler=checkout": `rel="next"`, "sagas?id=younger": `open for 1h`,
		"trace?id=" + url.QueryEscape(hostile): `(?s)Saga of checkout.*Note.*e-1.*Deadline.*pay.*Of its 70 steps`,
	} {
		status, page := s.call(t, "GET "+request, "")
		require.Equal(t, http.StatusOK, status, page)
		require.Regexp(t, want, page)
		require.NotContains(t, page, "<img src=x")
	}
}
