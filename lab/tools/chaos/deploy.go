package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// deployRoute gives the handlers a route for a new event type, one consumer at a
// time. The writers publish the type while the other consumer still lacks the route.
func (r *rig) deployRoute(ctx context.Context) error {
	version := int(r.writers.version.Load()) + 1
	r.announce(fmt.Sprintf("consumers: rolling deploy of a route for %s", eventTypeOf(version)))
	if err := r.awaitConsumers(ctx); err != nil {
		return err
	}
	for i, n := range r.consumers {
		if err := n.restart(ctx, func() { n.service.Version = version }); err != nil {
			return err
		}
		if i > 0 {
			continue
		}
		err := r.awaitCount(ctx, r.consuming.db, "the new version to start",
			`SELECT $1 - count(*) FROM tailrace.handler_routes WHERE event_type = $2`, len(reads), eventTypeOf(version))
		if err != nil {
			return err
		}
		if err := r.awaitConsumers(ctx); err != nil {
			return err
		}
		r.writers.version.Store(int64(version))
		if err := r.awaitNewEvents(ctx); err != nil {
			return err
		}
	}
	return nil
}

// awaitConsumers waits until each consumer has a partition of topicShared for each handler.
func (r *rig) awaitConsumers(ctx context.Context) error {
	return r.await(ctx, "both consumers to have partitions", func(ctx context.Context) (int, error) {
		left := len(reads) * len(r.consumers)
		groups, err := r.cluster.DescribeGroups(ctx, groupNames()...)
		for _, group := range groups {
			for _, member := range group.Members {
				if assigned, ok := member.Assigned.AsConsumer(); ok && slices.ContainsFunc(assigned.Topics, isShared) {
					left--
				}
			}
		}
		return left, errors.Join(err, groups.Error())
	})
}

func isShared(t kmsg.ConsumerMemberAssignmentTopic) bool {
	return t.Topic == topicShared && len(t.Partitions) > 0
}
