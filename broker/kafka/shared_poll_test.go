package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSharedPollAsksForAPartitionAtOnePlace(t *testing.T) {
	t.Parallel()
	at := func(topic string, p place) *waiter { return &waiter{fetch: fetch{topic: topic, places: []place{p}}} }
	behind, first, same := at("a", place{offset: 4}), at("a", place{offset: 5}), at("a", place{offset: 5})
	otherEpoch, otherPartition, otherTopic := at("a", place{offset: 5, epoch: 1}), at("a", place{partition: 1}), at("b", place{})
	first.included.Store(true)
	poll := sharedPoll{waiters: []*waiter{behind, first, same, otherEpoch, otherPartition, otherTopic}}

	_, included := poll.nextRequest(longPoll)
	require.Equal(t, []*waiter{first, same, otherPartition, otherTopic}, included)
	require.False(t, behind.included.Load() || otherEpoch.included.Load(), "they must go on polling for themselves")
}
