package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/lab/servers"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestStatusAndTheDashboardGiveTheSameVerdict(t *testing.T) {
	s := newShell(t)
	s.stick("no stock")
	port, err := servers.FreePort()
	require.NoError(t, err)
	address := fmt.Sprint("127.0.0.1:", port)
	testenv.Background(t, func(ctx context.Context) error {
		if code := run(ctx, append([]string{"dashboard", "--admin-addr", address}, s.flags...), strings.NewReader(""), t.Output(), t.Output()); code != 0 {
			return fmt.Errorf("exit code %d", code)
		}
		return nil
	})
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	get := func(path string) (body []byte) {
		testenv.Eventually(t, "an answer to "+path, func() bool {
			response, err := client.Get("http://" + address + path)
			if err != nil {
				return false
			}
			defer response.Body.Close()
			body, err = io.ReadAll(response.Body)
			return err == nil
		})
		return body
	}

	var served admin.Status
	require.NoError(t, json.Unmarshal(get("/api/status"), &served))
	printed, page := s.expect(0, "status"), string(get("/"))

	require.True(t, strings.HasPrefix(printed, "CRITICAL: No forwarder is running, and 2 events wait"), printed)
	require.Len(t, served.Verdict.Problems, 3)
	for _, p := range served.Verdict.Problems {
		for _, words := range []string{p.What, p.Safe, p.Fix} {
			require.Contains(t, printed, words)
			require.Contains(t, page, words)
		}
	}
}

func TestAHandlerIsShownWithItsOwnProblemsAlone(t *testing.T) {
	s := newShell(t)
	s.stick("no stock")
	testenv.Exec(t, s.db, `UPDATE tailrace.inbox SET handler_id = tailrace.handler_id('mail') WHERE message_id = 'm-2'`)

	shown := s.expect(0, "handler", "stock")

	require.True(t, strings.HasPrefix(shown, "CRITICAL: 2 dead letters need you"), shown)
	require.NotRegexp(t, "mail|forwarder", shown)
	require.Contains(t, s.expect(exitNotFound, "handler", "stok"), "use one of")
}
