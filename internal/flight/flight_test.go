package flight_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tailrace-go/tailrace/internal/flight"
)

func TestCallersAtOneTimeShareAnAnswerAndLaterOnesGetANewOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked atomic.Int32
		release := make(chan struct{})
		call := flight.New(time.Second, func(context.Context) (int32, error) { <-release; return asked.Add(1), nil })
		var callers sync.WaitGroup
		for range 10 {
			callers.Go(func() {
				answer, _ := call.Do(t.Context())
				assert.EqualValues(t, 1, answer)
			})
		}
		synctest.Wait()
		close(release)
		callers.Wait()

		answer, err := call.Do(t.Context())
		require.NoError(t, err)
		require.EqualValues(t, 2, answer)
	})
}

func TestADayOfCallsThatHangLeavesFewGoroutinesAndDoesNotPreventRecovery(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var hung atomic.Int32
		var healed atomic.Bool
		call := flight.New(2*time.Second, func(context.Context) (bool, error) {
			if !healed.Load() {
				hung.Add(1)
				<-t.Context().Done()
			}
			return true, nil
		})
		probes := time.Tick(10 * time.Second)
		for range 24 * 360 {
			began := <-probes
			_, err := call.Do(t.Context())
			require.ErrorIs(t, err, context.DeadlineExceeded)
			require.LessOrEqual(t, time.Since(began), 2*time.Second)
		}
		require.LessOrEqual(t, hung.Load(), int32(16))

		healed.Store(true)
		answered := false
		for range 24 * 360 {
			<-probes
			answered, _ = call.Do(t.Context())
		}
		require.True(t, answered, "the calls that still hang keep every new one back")
	})
}
