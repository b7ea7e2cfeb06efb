package store

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAMarkIsSplitOnlyBetweenItsAssignments(f *testing.F) {
	for _, seed := range []string{"done", "a, b = c", `it's (`, `") [`, ""} {
		f.Add(seed)
	}
	table := ForeignTable{Columns: []Column{{Name: "a=b, c"}, {Name: "note"}}}
	f.Fuzz(func(t *testing.T, text string) {
		require.Equal(t, text, strings.Join(splitOutside(text, ','), ","))
		_, _ = table.assignmentsOf(text) // it must not panic

		value := "concat(ARRAY[1, 2], " + literal(text) + ") = " + literal(text)
		assignments, err := table.assignmentsOf(`"a=b, c" = ` + value + `,NOTE=` + literal(text))
		require.NoError(t, err)
		require.Equal(t, []Assignment{{table.Columns[0], value}, {table.Columns[1], literal(text)}}, assignments)
	})
}
