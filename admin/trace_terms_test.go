package admin

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzReadingsStartWithWhatWasTypedAndFitAQuestion(f *testing.F) {
	f.Add(`"user:eu:42",`)
	f.Add(strings.Repeat("( a :", 20) + "{0199C2F4-7A1E-7C3B-9D52-00000000000A}" + strings.Repeat(" .", 20))
	f.Add(`"`)
	f.Fuzz(func(t *testing.T, typed string) {
		if _, err := tidyIDs([]string{typed}); err != nil {
			return
		}
		readings := readingsOf(typed)
		require.Equal(t, reading{term: typed}, readings[0])
		require.LessOrEqual(t, len(termsOf(readings)), maxTerms)
		for _, r := range readings {
			require.NoError(t, checkText("id", r.term))
		}
	})
}
