package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzSearchTermsKeepEveryWordAndFindThemselves(f *testing.F) {
	for _, seed := range []string{`status 402`, `"no such" row"`, `" " ""`, "a\u00a0\"İ 1\"\xff"} {
		f.Add(seed)
	}
	words := func(s string) []string { return strings.Fields(strings.ReplaceAll(s, `"`, " ")) }
	f.Fuzz(func(t *testing.T, typed string) {
		terms := searchTerms(typed)
		require.Equal(t, words(typed), words(strings.Join(terms, " ")))
		for _, term := range terms {
			require.NotEmpty(t, words(term))
			require.True(t, hasTerm(fold(typed), fold(term)), "%q", term)
		}
	})
}
