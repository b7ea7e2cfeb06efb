package kafkaclient

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/IBM/sarama"
)

// ErrGroupsHidden means that a topic may have consumer groups that this client cannot see.
var ErrGroupsHidden = errors.New("grant this client Describe on the cluster and on all groups")

// Groups is the consumer groups that read a topic, and how far they have to get.
type Groups struct {
	owner  *Client
	client sarama.Client
	admin  sarama.ClusterAdmin
	topic  string
	all    []Reader
	behind []Reader
	spans  map[int32]Span
}

// WithGroups finds the groups that have an offset on a topic or subscribe to it,
// adds the known ones, which may do neither yet, and runs fn on them.
func (c *Client) WithGroups(ctx context.Context, topic string, known []Reader, fn func(*Groups) error) error {
	return c.WithAdmin(ctx, func(client sarama.Client, admin sarama.ClusterAdmin) error {
		g := &Groups{owner: c, client: client, admin: admin, topic: topic, all: slices.Clone(known)}
		if err := g.checkVisible(); err != nil {
			return err
		}
		listed, err := admin.ListConsumerGroups()
		if err != nil {
			return fmt.Errorf("list the consumer groups: %w", err)
		}
		for _, name := range slices.Sorted(maps.Keys(listed)) {
			if listed[name] == "connect" || slices.ContainsFunc(known, func(r Reader) bool { return r.Group == name }) {
				continue
			}
			reads, err := g.reads(name)
			if err != nil {
				return groupError(name, err)
			}
			if reads {
				g.all = append(g.all, Reader{Group: name, Topic: topic})
			}
		}
		return fn(g)
	})
}

func groupError(group string, err error) error {
	if errors.Is(err, sarama.ErrGroupAuthorizationFailed) {
		err = ErrGroupsHidden
	}
	return fmt.Errorf("group %s: %w", group, err)
}

// checkVisible is needed because Kafka leaves out of its list, with no error, the
// groups that a client may not describe, unless it may describe the cluster.
func (g *Groups) checkVisible() error {
	node, err := g.client.Controller()
	if err != nil {
		return err
	}
	const version, notGiven = 10, math.MinInt32 // later versions drop the field
	metadata, err := node.GetMetadata(&sarama.MetadataRequest{Version: version, Topics: []string{g.topic}, IncludeClusterAuthorizedOperations: true})
	if err != nil {
		return err
	}
	if allowed := metadata.ClusterAuthorizedOperations; metadata.Version >= 8 && allowed != notGiven && allowed&(1<<sarama.AclOperationDescribe) == 0 {
		return ErrGroupsHidden
	}
	return nil
}

func (g *Groups) reads(group string) (bool, error) {
	partitions, err := g.client.Partitions(g.topic)
	if err != nil {
		return false, err
	}
	committed, err := g.admin.ListConsumerGroupOffsets(group, map[string][]int32{g.topic: partitions})
	if errors.Is(err, sarama.ErrGroupIDNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	for _, block := range committed.Blocks[g.topic] {
		if block.Err != sarama.ErrNoError {
			return false, block.Err
		}
		if block.Offset >= 0 {
			return true, nil
		}
	}
	described, err := g.admin.DescribeConsumerGroups([]string{group})
	for _, description := range described {
		for _, member := range description.Members {
			subscription, err := member.GetMemberMetadata()
			if err == nil && subscription != nil && slices.Contains(subscription.Topics, g.topic) {
				return true, nil
			}
		}
	}
	return false, err
}

// MarkEnd sets the groups' goal: the present end of the topic's first partitions.
func (g *Groups) MarkEnd(partitions int) (err error) {
	g.spans, err = Spans(g.client, g.admin, g.topic)
	maps.DeleteFunc(g.spans, func(id int32, _ Span) bool { return int(id) >= partitions })
	g.behind = g.all
	return err
}

// Behind names the groups that have yet to commit up to the mark.
func (g *Groups) Behind(ctx context.Context) (names []string, err error) {
	var behind []Reader
	for _, r := range g.behind {
		lag, err := g.owner.lagOf(ctx, g.client, g.admin, r, g.spans, time.Now().Add(lookTime))
		if err != nil {
			return nil, groupError(r.Group, err)
		}
		if lag > 0 {
			behind, names = append(behind, r), append(names, r.Group)
		}
	}
	g.behind = behind
	return names, nil
}
