package text

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzDurationSurvivesFormatting(f *testing.F) {
	for _, seed := range []string{"7d", "1h 30m", "1.5s", "250 MS", "292y", "9223372036854775807ns", "1µs", "5 mss", "1.001s", "200d1ns"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		d, err := ParseDuration(s)
		if err != nil {
			return
		}
		require.GreaterOrEqual(t, int64(d), int64(0))
		again, err := ParseDuration(FormatDuration(d))
		require.NoError(t, err)
		require.Equal(t, d, again)
		if standard, err := time.ParseDuration(s); err == nil {
			require.Equal(t, standard, d)
		}
	})
}

func FuzzClipIsStorableAndBounded(f *testing.F) {
	f.Add("é\x00\xff tail")
	f.Fuzz(func(t *testing.T, s string) {
		clipped := Clip(s, 8)
		require.True(t, Storable(clipped))
		require.LessOrEqual(t, len(clipped), 3*9)
		if len(s) <= 8 && Storable(s) {
			require.Equal(t, s, clipped)
		}
	})
}

func FuzzIdentifiersAreStorableAndKeepIDsApart(f *testing.F) {
	f.Add("order-1", "\xff")
	f.Add("\x00", "\xfe")
	f.Fuzz(func(t *testing.T, a, b string) {
		id := Identifier(a)
		require.True(t, Storable(id) && len(id) <= 255, "%q", id)
		require.Equal(t, id, Identifier(id), "an operator can look it up as it is shown")
		if a != b && a != Identifier(b) && b != id {
			require.NotEqual(t, id, Identifier(b))
		}
	})
}
