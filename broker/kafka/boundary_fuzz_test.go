package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzBoundaryIsRefusedOrSurvivesBeingWrittenAgain(f *testing.F) {
	f.Add("3FZ3aSkdQh2KHm7NbTQa5g 1200,1187,0")
	f.Add(" 0")
	f.Add("id 1,,99999999999999999999")
	f.Fuzz(func(t *testing.T, value string) {
		if b, ok := parseBoundary(value); ok {
			require.NotEmpty(t, b.ends)
			again, _ := parseBoundary(b.String())
			require.Equal(t, b, again)
		}
	})
}
