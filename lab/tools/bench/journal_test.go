package main

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestALoadsCheckCountsRepeatsAndGapsAndRefusesAKeyOutOfOrder(t *testing.T) {
	t.Parallel()
	j := journal{events: []sentEvent{{key: 0}, {key: 1}, {key: 0}, {key: 1}}}
	repeats, missing, err := j.checkOrder([]int{1, 0, 0, 2, 0})
	require.NoError(t, err)
	require.Equal(t, []int{2, 1}, []int{repeats, missing})

	_, _, err = j.checkOrder([]int{1, 2, 0, 3})
	require.ErrorContains(t, err, "event 2 was handled without event 0")
}

func TestAStandstillIsATimeInWhichAPartitionHadWorkAndFinishedNone(t *testing.T) {
	t.Parallel()
	at := func(second int64) time.Time { return time.Unix(1000+second, 0) }
	j := journal{
		events: []sentEvent{
			{partition: 0, at: at(0)}, {partition: 0, at: at(0)}, {partition: 0, at: at(6)},
			{partition: 1, at: at(0)}, {partition: 1, at: at(20)},
		},
		// Partition 0 stands still from 2 to 7, while partition 1 finishes an event. That one then has nothing to do.
		handled: [][]time.Time{{at(2), at(9), at(7), at(4), at(21)}},
	}
	s := j.delays(0, j.since(0))
	require.Equal(t, 5.0, s.value(standstill))
	require.Equal(t, 9*time.Second, s.P99)
}
