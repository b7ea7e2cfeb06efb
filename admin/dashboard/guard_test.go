package dashboard_test

import (
	"cmp"
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/app"
	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

const token = "0123456789abcdef"

// asOnCall is a service's own middleware, which knows every caller.
func asOnCall(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		next.ServeHTTP(w, r.WithContext(context.WithValue(r.Context(), userKey{}, "on-call")))
	})
}

type userKey struct{}

func signedIn(r *http.Request) string { return r.Context().Value(userKey{}).(string) }

// newApp does not listen. Its database is a socket in an empty directory, so that a
// request which got past a guard would reach nobody's server.
func newApp(t *testing.T, settings config.Admin) (*app.App, error) {
	return app.New(testenv.Open(t, "host="+t.TempDir()), config.Config{Admin: settings})
}

func TestOffLoopbackTheServiceRefusesToStartUnguarded(t *testing.T) {
	t.Parallel()
	for _, address := range []string{"127.0.0.1:9090", "[::1]:9090", " LocalHost:9090 "} {
		_, err := newApp(t, config.Admin{Addr: address})
		assert.NoError(t, err, address)
	}
	for _, address := range []string{":9090", "0.0.0.0:9090", "[::]:9090", "192.0.2.1:9090", "localhost.example:9090"} {
		for _, settings := range []config.Admin{{}, {ReadOnly: true}, {Token: "  "}, {Token: "short"}, {Token: token, Auth: asOnCall}} {
			settings.Addr = address
			_, err := newApp(t, settings)
			assert.ErrorContains(t, err, "TAILRACE_ADMIN_TOKEN", address)
		}
		for _, settings := range []config.Admin{{Token: token}, {Auth: asOnCall}, {ProbesOnly: true}} {
			settings.Addr = address
			_, err := newApp(t, settings)
			assert.NoError(t, err, address)
		}
	}
}

func TestWhoIsServed(t *testing.T) {
	t.Parallel()
	const elsewhere = "192.0.2.7:4000"
	withToken, named := config.Admin{Token: token + "\r\n"}, []string{" Ops.Example:443, "}
	bearer := func(token string) http.Header { return http.Header{"Authorization": {"Bearer " + token}} }
	proxied := http.Header{"X-Forwarded-For": {"192.0.2.7"}}
	for name, c := range map[string]struct {
		settings            config.Admin
		request, host, from string
		header              http.Header
		status              int
	}{
		"this machine":                   {status: 200},
		"this machine by IPv6":           {host: "[::1]:9090", from: "[::1]:4000", status: 200},
		"a foreign host name":            {host: "rebound.example", status: 403},
		"a name that starts as loopback": {host: "127.0.0.1.example", status: 403},
		"another machine":                {from: elsewhere, status: 403},
		"an undeclared proxy":            {header: proxied, status: 403},
		"a declared proxy":               {settings: config.Admin{Hosts: named}, host: "OPS.example", header: proxied, status: 200},
		"a probe from another machine":   {settings: withToken, request: "GET /healthz", host: "192.0.2.1:9090", from: elsewhere, status: 200},
		"no token":                       {settings: withToken, status: 401},
		"no token for the API":           {settings: withToken, request: "GET /api/status", status: 401},
		"a wrong token":                  {settings: withToken, header: bearer(token + "0"), status: 401},
		"the token":                      {settings: withToken, host: "ops.example", from: elsewhere, header: bearer(token), status: 200},
		"the token at a foreign name":    {settings: config.Admin{Token: token, Hosts: named}, host: "other.example", header: bearer(token), status: 403},
		"the service's own sign-in":      {settings: config.Admin{Auth: asOnCall}, host: "ops.example", from: elsewhere, status: 200},
		"probes only":                    {settings: config.Admin{ProbesOnly: true}, status: 404},
		"another site's form":            {request: "POST /discard", header: http.Header{"Sec-Fetch-Site": {"cross-site"}}, status: 403},
		"another port's script":          {request: "POST /api/discard", header: http.Header{"Origin": {"http://localhost:3000"}}, status: 403},
	} {
		a, err := newApp(t, c.settings)
		require.NoError(t, err, name)
		method, path, _ := strings.Cut(cmp.Or(c.request, "GET /assets/icon.svg"), " ")
		r := httptest.NewRequestWithContext(t.Context(), method, path, nil)
		r.Host, r.RemoteAddr, r.Header = cmp.Or(c.host, "localhost:9090"), cmp.Or(c.from, "127.0.0.1:4000"), c.header
		response := httptest.NewRecorder()
		a.AdminHandler().ServeHTTP(response, r)
		assert.Equal(t, c.status, response.Code, "%s: %s", name, response.Body)
		if path != "/healthz" && !c.settings.ProbesOnly {
			assert.Contains(t, response.Header().Get("Content-Security-Policy"), "default-src 'none'", name)
		}
	}
}

func TestTheAuditLogNamesWhoSignedIn(t *testing.T) {
	t.Parallel()
	for actor, settings := range map[string]config.Admin{"support at 127.0.0.1": {Token: token}, "on-call": {Auth: asOnCall, Actor: signedIn}} {
		t.Run(actor, func(t *testing.T) {
			t.Parallel()
			s := newShop(t, settings)
			s.url = strings.Replace(s.url, "//", "//support:"+token+"@", 1)
			s.place(t, order{ID: "a"})
			s.await(t, 0, 1, 0)
			ask[admin.Result](t, s, "POST api/discard", `{"filter": {"key": "a"}, "reason": "a test order"}`)
			require.Equal(t, actor, ask[admin.AuditLog](t, s, "GET api/audit", "").Entries[0].Actor)
		})
	}
}

func TestARewrittenRemoteAddressDoesNotPassForThisMachine(t *testing.T) {
	t.Parallel()
	a, err := newApp(t, config.Admin{})
	require.NoError(t, err)
	arrivedOn := context.WithValue(t.Context(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.ParseIP("192.0.2.1"), Port: 80})
	r := httptest.NewRequestWithContext(arrivedOn, http.MethodGet, "/assets/icon.svg", nil)
	r.Host, r.RemoteAddr = "localhost", "127.0.0.1:4000"
	response := httptest.NewRecorder()
	a.AdminHandler().ServeHTTP(response, r)
	require.Equal(t, http.StatusForbidden, response.Code)
}
