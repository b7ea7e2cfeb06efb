package text_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/text"
)

func TestTimesAreReadAsPeopleWriteThem(t *testing.T) {
	now := time.Date(2026, 2, 8, 0, 0, 0, 0, time.UTC)
	for want, spellings := range map[string][]string{
		"2026-02-08T00:00:00Z": {"now", " NOW\r\n"},
		"2026-02-07T22:00:00Z": {"2h", "2H", "-2h", "2 hours ago", "1h 60m"},
		"2026-02-01T00:00:00Z": {"7d", "1 week", "2026-02-01", "2026/2/1", "2026.02.01", "2026-02-01T01:00:00+01:00"},
		"2026-02-01T09:30:00Z": {"2026-02-01T09:30:00Z", "2026-02-01t09:30:00z", "2026-02-01 09:30", "2026-02-01 9:30:00 UTC",
			"2026-02-01 09:30:00Z", "2026-02-01 10:30:00.000+01", "2026-02-01 04:30 -0500"},
	} {
		for _, spelling := range spellings {
			got, err := text.ParseTime(spelling, now)
			require.NoError(t, err, spelling)
			require.Equal(t, want, got.UTC().Format(time.RFC3339), spelling)
		}
	}
}

func TestATimeThatWouldBeAGuessIsRefused(t *testing.T) {
	for _, spelling := range []string{"", "2", "1769904000", "09:30", "2026-02-30", "2026-02-01 09:30 CET", "soon",
		"0001-01-01", "2026-02-01T10:30:00.5 01", "2026-02-01 1 2:30"} {
		_, err := text.ParseTime(spelling, time.Now())
		require.ErrorContains(t, err, "such as 2h", spelling)
	}
	_, err := text.ParseTime("01/02/2026", time.Now())
	require.ErrorContains(t, err, "write the year first")
	_, err = text.ParseTime("3M ago", time.Now())
	require.ErrorContains(t, err, "minutes or months")
}

func FuzzTimeSurvivesFormatting(f *testing.F) {
	for _, seed := range []string{"2 hours ago", "2026/2/1", "2026-02-01 04:30:00.25 -0500", "0001-01-01T01:00+01", "9999-12-31 23:59:59", "9999-12-31 23:59 -05"} {
		f.Add(seed)
	}
	now := time.Date(2026, 2, 8, 0, 0, 0, 0, time.UTC)
	f.Fuzz(func(t *testing.T, s string) {
		got, err := text.ParseTime(s, now)
		if err != nil {
			return
		}
		require.False(t, got.IsZero(), "it would lift the bound that was asked for")
		// As the dashboard's links and the API's requests carry it.
		written, err := got.UTC().MarshalText()
		require.NoError(t, err)
		again, err := text.ParseTime(string(written), now)
		require.NoError(t, err)
		require.True(t, again.Equal(got), "%s became %s", got, again)
	})
}

func TestRoughlyKeepsTwoUnitsAtMost(t *testing.T) {
	for d, want := range map[time.Duration]string{
		-time.Second: "0s", 12345 * time.Microsecond: "12ms", 1590 * time.Millisecond: "1.5s", 303 * time.Second: "5m3s",
		time.Hour + time.Second: "1h", 52*time.Hour + time.Minute: "2d4h",
	} {
		require.Equal(t, want, text.Roughly(d))
	}
}
