package store_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/store"
)

func TestRestartsAndALowerLimitOfThePastDoNotPushARateOut(t *testing.T) {
	_, s := migrated(t)
	reserve := func(spacing time.Duration) (time.Duration, bool) {
		in, made, err := s.Controls.Reserve(t.Context(), handler, store.Reservation{Stretch: spacing, Within: time.Second, Longest: spacing + time.Second})
		require.NoError(t, err)
		return in, made
	}
	const day = 24 * time.Hour
	reserve(day) // it adds the row
	_, made := reserve(day)
	require.True(t, made)
	for range 3 {
		in, made := reserve(day)
		require.False(t, made)
		require.InDelta(t, day, in, float64(time.Hour))
	}
	in, _ := reserve(time.Second)
	require.LessOrEqual(t, in, 2*time.Second)
}
