package dashboard

import (
	"cmp"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/internal/text"
)

// contentPolicy allows the embedded files and nothing inline, so that text which
// did escape into a page could still run nothing.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"form-action 'self'; base-uri 'none'; frame-ancestors 'none'"

const waysToGuard = "set TAILRACE_ADMIN_TOKEN (Config.Admin.Token), or pass your own middleware as Config.Admin.Auth"

// checkAccess refuses settings that would open the API to a network.
func checkAccess(cfg config.Admin) error {
	switch {
	case cfg.Token != "" && cfg.Auth != nil:
		return errors.New("TAILRACE_ADMIN_TOKEN and Config.Admin.Auth are both set: unset one")
	case cfg.Addr != "" && !loopback(hostName(cfg.Addr)) && !hasCredentials(cfg) && !cfg.ProbesOnly:
		return fmt.Errorf("TAILRACE_ADMIN_ADDR is %q, where anyone on the network could read and discard events: %s; "+
			"or set TAILRACE_ADMIN_PROBES_ONLY=true for health and metrics alone; or listen on 127.0.0.1", cfg.Addr, waysToGuard)
	}
	return nil
}

func hasCredentials(cfg config.Admin) bool { return cfg.Token != "" || cfg.Auth != nil }

func hostName(hostPort string) string {
	return strings.ToLower(strings.TrimSuffix((&url.URL{Host: hostPort}).Hostname(), "."))
}

// loopback never asks DNS, whose answer is the name's owner's to choose.
func loopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}

// guard wraps the API and dashboard in every check.
func (h *Handler) guard(next http.Handler) http.Handler {
	if h.cfg.Auth != nil {
		next = h.cfg.Auth(next)
	}
	var crossOrigin http.CrossOriginProtection
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", contentPolicy)
		w.Header().Set("Referrer-Policy", "same-origin")
		if err := h.checkHost(r); err != nil {
			plainRefusal(w, r, http.StatusForbidden, err.Error())
			return
		}
		if crossOrigin.Check(r) != nil {
			plainRefusal(w, r, http.StatusForbidden, "this request came from another site's page: use the dashboard itself")
			return
		}
		if h.cfg.Token != "" && !carriesToken(r, h.cfg.Token) {
			w.Header().Set("WWW-Authenticate", challenge(r))
			plainRefusal(w, r, http.StatusUnauthorized, "sign in with your name and, as the password, TAILRACE_ADMIN_TOKEN; or send that as a bearer token")
			return
		}
		next.ServeHTTP(w, r)
	})
}

// checkHost keeps out a page whose own name was pointed at this machine. With no
// credentials it also keeps out other machines, since a mounted handler cannot know
// its address beforehand, and a proxy that nobody has declared.
func (h *Handler) checkHost(r *http.Request) error {
	host := hostName(r.Host)
	declared, open := slices.Contains(h.cfg.Hosts, host), !hasCredentials(h.cfg)
	proxied := cmp.Or(r.Header.Get("Forwarded"), r.Header.Get("X-Forwarded-For"), r.Header.Get("X-Real-Ip"), r.Header.Get("True-Client-Ip")) != ""
	// Middleware can rewrite RemoteAddr from a header, but not the socket's own address.
	socket, overTCP := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	switch {
	case open && (!loopback(hostName(r.RemoteAddr)) || overTCP && !socket.IP.IsLoopback() || proxied && !declared):
		return errors.New("with no credentials only this machine is served: " + waysToGuard)
	case !declared && !loopback(host) && (open || len(h.cfg.Hosts) > 0):
		return fmt.Errorf("%q is not a name of this server: use localhost, or add it to TAILRACE_ADMIN_HOSTS", text.Clip(host, 255))
	}
	return nil
}

// challenge has a browser ask for the token, except in an open page's script: a prompt would hold that
// request, and pass for an outage. The script may send no token, as a browser forgets one that was refused.
func challenge(r *http.Request) string {
	if r.Header.Get("Tailrace-Refresh") != "" {
		return `Bearer realm="Tailrace", error="invalid_token"`
	}
	return `Basic realm="Tailrace", charset="UTF-8"`
}

func carriesToken(r *http.Request, token string) bool {
	_, given, _ := r.BasicAuth()
	if scheme, rest, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		given = rest
	}
	a, b := sha256.Sum256([]byte(strings.TrimSpace(given))), sha256.Sum256([]byte(token))
	return subtle.ConstantTimeCompare(a[:], b[:]) == 1
}

// actor says who made a request. A name that the caller merely typed comes with the
// address that it was typed at.
func (h *Handler) actor(r *http.Request) string {
	if h.cfg.Actor != nil {
		if name := h.cfg.Actor(r); name != "" {
			return name
		}
	}
	name, _, _ := r.BasicAuth()
	return text.Clip(cmp.Or(name, "http"), 100) + " at " + hostName(r.RemoteAddr)
}
