package dashboard

import (
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/admin"
)

// FuzzQuery wants every parameter to narrow the filter, or the request refused.
func FuzzQuery(f *testing.F) {
	for _, seed := range []string{"id=a&id=b&State=dead", "since=2h&until=2026-01-31+09:00", "key=", "until=0001-01-01", "key=%", "limit=5&after=1-2"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) {
		q, err := queryOf(&http.Request{URL: &url.URL{RawQuery: raw}}, slices.Concat(filterNames, pageNames)...)
		filter, errFilter := q.filter()
		_, errPage := q.page()
		for _, err := range []error{err, errFilter, errPage} {
			if err != nil {
				require.Equal(t, http.StatusBadRequest, statusOf(err))
				return
			}
		}
		given, err := url.ParseQuery(raw)
		require.NoError(t, err)
		for typed := range given {
			if name := strings.ToLower(strings.TrimSpace(typed)); !slices.Contains(pageNames, name) {
				require.Contains(t, filter.String(), name+`="`)
			}
		}
	})
}

// FuzzChangeBody wants the same of a JSON filter.
func FuzzChangeBody(f *testing.F) {
	for _, seed := range []string{
		`{"filter": {"ids": ["a"], "State": "dead", "since": "2026-01-31T09:00:00+01:00"}, "dry_run": true}`,
		`{"filter": {"topic": "t", "key": ""}}`, `{"filter": {"topic": "t", "until": "0001-01-01T01:00:00+01:00"}}`, `{"filter": {"all": true}} {}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, given []byte) {
		body, err := decodeChange[admin.Filter](given)
		if err != nil {
			require.Equal(t, http.StatusBadRequest, statusOf(err))
			return
		}
		var raw struct{ Filter map[string]json.RawMessage }
		require.NoError(t, json.Unmarshal(given, &raw))
		for name := range raw.Filter {
			// A list of ids that comes to nothing is for package admin to refuse.
			if name = strings.ToLower(strings.ToUpper(name)); name != "all" && name != "ids" {
				require.Contains(t, body.Filter.String(), name+`="`)
			}
		}
	})
}
