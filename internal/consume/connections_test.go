package consume

import (
	"context"
	"testing"

	"github.com/stretchr/testify/require"
)

// takeAll acquires as many connections as s is given without waiting.
func takeAll(s *share) (n int) {
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	for s.acquire(ended) == nil {
		n++
	}
	return n
}

func TestBusyHandlerGetsTheSameBesideIdleOnesAndLeavesSomeForTheRest(t *testing.T) {
	for pool, want := range map[int][2]int{0: {24, 28}, 32: {24, 28}, 100: {75, 87}, 4: {2, 3}, 2: {1, 1}} {
		c := &connections{poolSize: func() int { return pool }}
		others := make([]*share, 24)
		for i := range others {
			others[i] = c.newShare()
		}
		taken := takeAll(c.newShare())
		require.Equal(t, want[0], taken, "of %d", pool)
		for _, s := range others {
			n := takeAll(s)
			require.LessOrEqual(t, n, 1)
			taken += n
		}
		require.Equal(t, want[1], taken, "of %d", pool)
	}
}
