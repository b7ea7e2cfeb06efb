package config

import (
	"errors"
	"net"
	"net/http"
	"regexp"
	"strings"
)

// Admin configures what operators reach over HTTP: the probes /healthz, /readyz
// and /metrics, which need no credentials, and the API and dashboard.
type Admin struct {
	// Addr is the host:port to listen on. Unset, there is no listener. An address
	// other than loopback needs Token, Auth or ProbesOnly.
	Addr string
	// Token opens the API and dashboard, as a bearer token or as the password of
	// basic authentication.
	Token string
	// Auth is your own middleware round the API and dashboard, in place of Token.
	Auth func(http.Handler) http.Handler `json:"-"`
	// Actor names who made a request that Auth let through, for the audit log.
	Actor func(*http.Request) string `json:"-"`
	// Hosts are the names, besides loopback, by which the API and dashboard are
	// reached. Unset, any name will do where there are credentials.
	Hosts []string
	// ReadOnly refuses replay, discard and resend.
	ReadOnly bool
	// ProbesOnly leaves the API and dashboard out.
	ProbesOnly bool
	// Peers are the other services that a trace and the map ask, as name=URL with commas
	// between them. A URL is an admin listener's, as in https://TOKEN@billing:9090, or a
	// PostgreSQL database's, with ?schema= if that is not tailrace.
	Peers string
}

func (a *Admin) settings() []Setting {
	token := plain("ADMIN_TOKEN", "Admin.Token", &a.Token, "token for the API and dashboard, of 16 characters or more", checkToken)
	token.Secret, token.literal = true, true
	return []Setting{
		listenAddress("ADMIN_ADDR", "Admin.Addr", &a.Addr, "host:port of the admin listener; unset, there is none"),
		token,
		list("ADMIN_HOSTS", "Admin.Hosts", &a.Hosts,
			"host names of the API and dashboard, besides loopback; unset, any where there are credentials", tidyHostName),
		toggle("ADMIN_READ_ONLY", "Admin.ReadOnly", &a.ReadOnly, "refuse replay, discard and resend in the API and dashboard"),
		toggle("ADMIN_PROBES_ONLY", "Admin.ProbesOnly", &a.ProbesOnly, "serve only /healthz, /readyz and /metrics, which need no token"),
		peers("ADMIN_PEERS", "Admin.Peers", &a.Peers,
			"other services for trace and map to ask, each as name=https://TOKEN@host:port or name=postgres://…"),
	}
}

var (
	usableToken = regexp.MustCompile(`^[!-~]{16,}$`)
	dnsName     = regexp.MustCompile(`^[a-z0-9_.-]+$`)
)

func checkToken(s string) (string, error) {
	if s != "" && !usableToken.MatchString(s) {
		return s, errors.New("use 16 or more ASCII characters with no spaces, such as the output of: openssl rand -hex 24")
	}
	return s, nil
}

// tidyHostName drops a port, which says nothing about whose name it is.
func tidyHostName(s string) (string, error) {
	if host, ok := hostOf(s); ok {
		s = host
	}
	s = strings.ToLower(strings.Trim(s, "[]."))
	if !dnsName.MatchString(s) && net.ParseIP(s) == nil {
		return s, errors.New("write each as a host name, with no scheme, path or wildcard, such as ops.example.com")
	}
	return s, nil
}
