package dashboard

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/admin"
)

// bannerTimeout is how long a page waits for a verdict that is not its subject. The
// page's script fetches one that is late.
const bannerTimeout = 500 * time.Millisecond

// banner is what the layout shows above every page.
type banner struct {
	// Retry is set for a page that an outage has kept from loading.
	Retry bool
	// Verdict is for a page whose own data has none.
	Verdict func() verdictAt
}

// verdictAt is a verdict with the database's time. It is zero while it is not known.
type verdictAt struct {
	Verdict admin.Verdict
	At      time.Time
}

// banner takes the error of the page's own answer, if it had one.
func (h *Handler) banner(r *http.Request, err error) banner {
	return banner{
		Retry: err != nil && r.Method == http.MethodGet && statusOf(err) == http.StatusServiceUnavailable,
		Verdict: func() verdictAt {
			if err != nil && r.URL.Path == "/" { // the status has just failed
				return verdictAt{Verdict: admin.Unreadable(err)}
			}
			ctx, cancel := context.WithTimeout(r.Context(), bannerTimeout)
			defer cancel()
			return h.verdict(ctx)
		},
	}
}

func (h *Handler) verdict(ctx context.Context) verdictAt {
	s, err := h.status.Do(ctx)
	switch {
	case err == nil:
		return verdictAt{s.Verdict, s.At}
	case ctx.Err() != nil:
		return verdictAt{}
	}
	return verdictAt{Verdict: admin.Unreadable(err)}
}

// problemAt is a problem as the template of that name takes it.
type problemAt struct {
	admin.Problem
	At time.Time
}

func atTime(at time.Time, p admin.Problem) problemAt { return problemAt{p, at} }

// levelTone is the style sheet's class for a level.
func levelTone(l admin.Level) string {
	return map[admin.Level]string{admin.LevelOK: "good", admin.LevelWarning: "warn", admin.LevelCritical: "bad"}[l]
}

// ownProblem is p for its handler's page, which has the controls and needs no link to itself.
func ownProblem(handler string, p admin.Problem) admin.Problem {
	switch {
	case strings.HasPrefix(p.Page, "handler?"):
		p.Page, p.Command = "", ""
	case strings.HasPrefix(p.Page, "list?"):
		p.Page += "&handler=" + url.QueryEscape(handler)
	}
	return p
}
