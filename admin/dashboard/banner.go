package dashboard

import "net/http"

// banner is what the layout shows above every page.
type banner struct {
	// Retry is set for a page that an outage has kept from loading.
	Retry bool
}

// banner takes the error of the page's own answer, if it had one.
func (h *Handler) banner(r *http.Request, err error) banner {
	return banner{Retry: err != nil && r.Method == http.MethodGet && statusOf(err) == http.StatusServiceUnavailable}
}
