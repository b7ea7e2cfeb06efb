package admin

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestErrorsThatDifferInAnAddressAnIDOrANumberShareAPattern(t *testing.T) {
	for _, c := range [][2]string{
		{"no mailbox for ann@example.com", "no mailbox for o'neil.b+shop@mail.example.org"},
		{"no mailbox for <jürgen@example.de>.", "no mailbox for <zoe@example.fr>."},
		{"order 402 not found", "order 503 not found"},
		{"order #404 has id: 500", "order #7 has id: 8"},
		{"order 402: status 503", "order 9: status 503"},
		{`Get "https://api.example/orders/404": EOF`, `Get "https://api.example/orders/0199c2f4-7a1e-7c3b-9d52-3f6e8b1a4c70": EOF`},
		{"dial tcp 10.0.0.7:5432: i/o timeout", "dial tcp [::1]:6432: i/o timeout"},
		{"no such customer: cus_NffrFeUfNVHibQ", "no such customer: cus_9s6XKzkNRiz8i3"},
		{"timed out after 1.5s at 2026-01-31T09:00:00Z", "timed out after 300ms at 2026-02-01T10:11:12.5Z"},
		{"unknown products [1, 2, 3]", "unknown products [40]"},
		{"panic\nmain.f(0xc000012345?)\n\t/app/f.go:12 +0x1d", "panic\nmain.f(0x0)\n\t/app/f.go:12 +0x2f"},
		{"注文123が見つかりません", "注文45が見つかりません"},
	} {
		assert.Equal(t, errorPattern(c[0]), errorPattern(c[1]))
	}
	assert.Equal(t, errorPattern("no account for alice", "m-1", "alice"), errorPattern("no account for bob", "m-2", "bob"))
}

func TestErrorsOfDifferentFaultsHaveDifferentPatterns(t *testing.T) {
	for _, form := range []string{
		"charge order 17: status %", "unexpected status code: %", "HTTP %", "HTTP/1.1 % from the provider", `{"status":%,"id":7}`, `{\"code\": \"%\"}`,
		"StatusCode=%", "the provider returned %", "charge failed: %", "request failed (%)", "% from the provider", "Error %: no", "order 7: got %, want 200",
	} {
		assert.NotEqual(t, errorPattern(strings.Replace(form, "%", "402", 1)), errorPattern(strings.Replace(form, "%", "503", 1)), form)
	}
	long := strings.Repeat("while charging the card: ", 20)
	for _, c := range [][2]string{
		{long + "declined", long + "timeout"},
		{"charge failed\ncard declined", "charge failed\nprovider down"},
		{"POST /charges 402 Payment Required", "POST /charges 503 Payment Required"},
		{"ERROR: refused (SQLSTATE 23505)", "ERROR: refused (SQLSTATE 40P01)"},
		{"pq: refused (23505)", "pq: refused (23503)"},
		{"send: 550 refused", "send: 452 refused"},
		{"exit status 1", "exit status 137"},
		{`column "price" does not exist`, `column "stock" does not exist`},
		{"注文123が見つかりません", "注文123は支払い済みです"},
	} {
		assert.NotEqual(t, errorPattern(c[0]), errorPattern(c[1]), c[0])
	}
}

// FuzzErrorPattern also wants two groups told apart by their summaries.
func FuzzErrorPattern(f *testing.F) {
	f.Add("status 402 for a@b.c", "status 503 for 7")
	f.Add(strings.Repeat("é ", 200)+"one", strings.Repeat("é ", 200)+"two")
	f.Add("failed\nhere", "failed")
	f.Fuzz(func(t *testing.T, a, b string) {
		if !utf8.ValidString(a + " " + b) {
			return
		}
		groups := grouping{}
		for _, message := range []string{a, a, b, b} {
			require.LessOrEqual(t, len(errorPattern(message)), len(message))
			groups.addItem(Item{Error: message, Group: errorPattern(message)})
		}
		largest := groups.largest()
		require.True(t, utf8.ValidString(largest[0].Summary))
		if plain := strings.Trim(a+b, "abcdefghijklmnopqrstuvwxyzé0123456789") == ""; len(largest) == 2 && plain {
			require.NotEqual(t, largest[0].Summary, largest[1].Summary)
		}
	})
}

func TestASearchTakesWordsInAnyOrderAndCaseButOnlyWholeNumbers(t *testing.T) {
	const message = "Order 14021 für Zoë: the provider gave Status 503 after 30s"
	for typed, want := range map[string]bool{
		"503 STATUS": true, "ZOË FÜR": true, "provid": true, `"status 503" order`: true, "30": true, `"503`: true,
		"status 402": false, "50": false, `"503 status"`: false, "order missing": false,
	} {
		found := true
		for _, term := range searchTerms(fold(typed)) {
			found = found && hasTerm(fold(message), term)
		}
		assert.Equal(t, want, found, typed)
	}
}

func FuzzPreview(f *testing.F) {
	f.Add(preview{targets: []target{{Handler: 7, Seq: 1 << 40, Version: 1<<32 - 1}, {Seq: 3}}}.String())
	f.Add("eJw")
	f.Fuzz(func(t *testing.T, given string) {
		p, err := parsePreview(given)
		if err != nil {
			require.ErrorIs(t, err, ErrInvalid)
			return
		}
		again, err := parsePreview(p.String())
		require.NoError(t, err)
		require.Equal(t, p, again)
	})
}
