package main

import (
	"context"
	"errors"
	"time"

	"github.com/lib/pq"
)

// maxGrowths keeps a long run's partitions few enough for its brokers.
const maxGrowths = 6

// growing has the topics that the writers publish to.
var growing = []string{topicBulk, topicShared}

// grow adds a partition to each topic in turn. It comes just before a round, so that
// the forwarder's wait to use the partition runs into the faults.
func (r *rig) grow(ctx context.Context) error {
	if len(r.grown) == maxGrowths {
		return nil
	}
	topic := growing[len(r.grown)%len(growing)]
	r.grown = append(r.grown, topic)
	total := int(partitions[topic]) + growthsOf(r.grown, topic)
	r.say("topic %s grows to %d partitions", topic, total)
	return r.await(ctx, "the new partition", func(ctx context.Context) (int, error) {
		_, errGrow := r.cluster.UpdatePartitions(ctx, total, topic) // a second try is refused, and does no harm
		topics, err := r.cluster.ListTopics(ctx, topic)
		return total - len(topics[topic].Partitions), errors.Join(errGrow, err)
	})
}

func growthsOf(grown []string, topic string) (n int) {
	for _, name := range grown {
		if name == topic {
			n++
		}
	}
	return n
}

// awaitSwitches waits until the forwarder uses every partition. Like catchUp, it lets
// the writers rest if the handlers cannot keep up with them.
func (r *rig) awaitSwitches(ctx context.Context) error {
	r.writers.restFrom(time.Now().Add(r.restAfter))
	defer r.writers.restFrom(time.Time{})
	total := len(r.grown)
	for _, topic := range growing {
		total += int(partitions[topic])
	}
	return r.awaitCount(ctx, r.db, "the new partitions to be used",
		`SELECT $1 - sum(partitions) FROM tailrace.topics WHERE topic = ANY ($2)`, total, pq.StringArray(growing))
}
