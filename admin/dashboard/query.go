package dashboard

import (
	"cmp"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/admin"
	"github.com/tailrace-go/tailrace/internal/text"
)

var (
	filterNames = []string{"id", "state", "topic", "handler", "key", "error", "group", "since", "until"}
	pageNames   = []string{"after", "before", "limit"}
)

// query is a request's parameters.
type query struct{ url.Values }

// queryOf refuses a parameter that it would otherwise drop, since a filter that
// loses a part matches more.
func queryOf(r *http.Request, known ...string) (query, error) {
	given, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return query{}, badRequest("the address is not valid: %v: percent-encode its values", err)
	}
	q := query{url.Values{}}
	for _, typed := range slices.Sorted(maps.Keys(given)) {
		name := strings.ToLower(strings.TrimSpace(typed))
		if !slices.Contains(known, name) {
			return q, badRequest("there is no parameter %q here: use %s", text.Clip(typed, 40), cmp.Or(strings.Join(known, ", "), "none"))
		}
		q.Values[name] = append(q.Values[name], given[typed]...)
		if len(q.Values[name]) > 1 && (name != "id" || !slices.Contains(known, "topic")) { // only a filter takes several
			return q, badRequest("%s is given more than once: give one", name)
		}
	}
	return q, nil
}

// idOf reads a request whose one parameter is an id.
func idOf(r *http.Request) (string, error) {
	q, err := queryOf(r, "id")
	return q.Get("id"), err
}

// dropEmpty is for a page's form, which sends the fields that were left empty.
func (q query) dropEmpty() {
	maps.DeleteFunc(q.Values, func(name string, v []string) bool {
		return len(v) == 1 && (v[0] == "" || name != "key" && strings.TrimSpace(v[0]) == "")
	})
}

func (q query) filter() (admin.Filter, error) {
	for _, name := range filterNames {
		if q.Has(name) && q.Get(name) == "" {
			return admin.Filter{}, badRequest("%s is empty: give it a value, or leave it out", name)
		}
	}
	since, errSince := parseTime("since", q.Get("since"))
	until, errUntil := parseTime("until", q.Get("until"))
	return admin.Filter{
		IDs: q.Values["id"], State: admin.State(q.Get("state")), Topic: q.Get("topic"), Handler: q.Get("handler"),
		Key: q.Get("key"), Error: q.Get("error"), Group: q.Get("group"), Since: since, Until: until,
	}, cmp.Or(errSince, errUntil)
}

func parseTime(name, typed string) (time.Time, error) {
	if typed == "" {
		return time.Time{}, nil
	}
	t, err := text.ParseTime(typed, time.Now().UTC())
	if err != nil {
		return t, badRequest("%s is %q: %v", name, text.Clip(typed, 40), err)
	}
	return t, nil
}

func (q query) page() (admin.Page, error) {
	limit, err := strconv.Atoi(cmp.Or(strings.TrimSpace(q.Get("limit")), "0"))
	if err != nil {
		return admin.Page{}, badRequest("limit is %q: write a whole number", text.Clip(q.Get("limit"), 40))
	}
	return admin.Page{After: q.Get("after"), Before: q.Get("before"), Limit: limit}, nil
}

// Link returns the address of a page with q's parameters, less its place in a list,
// and with more names and values.
func (q query) Link(page string, more ...string) string {
	values := url.Values{}
	maps.Copy(values, q.Values)
	values.Del("after")
	values.Del("before")
	for pair := range slices.Chunk(more, 2) {
		values.Set(pair[0], pair[1])
	}
	maps.DeleteFunc(values, func(_ string, v []string) bool { return len(v) == 1 && v[0] == "" })
	return strings.TrimSuffix(page+"?"+values.Encode(), "?")
}
