package admin

import (
	"context"
	"fmt"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
)

const (
	verifyPage = 20_000
	maxMissing = 1000
)

// VerifyOptions adjusts [Admin.Verify]. Its zero value works.
type VerifyOptions struct {
	// Progress, if set, is called now and then with the events checked so far.
	Progress func(done, total int)
}

// Verify reads Kafka at the partition and offset that history has for each
// published event, and checks that the record there has the event's id. Of an
// event that was resent, it checks the latest copy.
func (a *Admin) Verify(ctx context.Context, filter HistoryFilter, options VerifyOptions) (Verification, error) {
	filter, err := filter.tidy()
	if err != nil {
		return Verification{}, err
	}
	if a.kafka == nil {
		return Verification{}, invalid("there is no Kafka to read: set TAILRACE_KAFKA_BROKERS")
	}
	finished := filter.inHistory()
	total, err := ask[struct{ Count int }](ctx, a, bulkTimeout, finished.Count())
	if err != nil {
		return Verification{}, err
	}
	if err := blameSpaces("key", filter.Key); err != nil && total[0].Count == 0 {
		return Verification{}, err
	}
	v := verifier{Verification: Verification{MissingEvents: []MissingEvent{}}, kafka: a.kafka, topics: map[string]kafkaclient.TopicInfo{}}
	for after := ""; ; {
		page, err := ask[placed](ctx, a, bulkTimeout, finished.Places(after, verifyPage))
		if err != nil {
			return v.Verification, err
		}
		if id := firstUnmatched(filter.IDs, targetsOf(page)); id != "" {
			return Verification{}, a.notStuck(ctx, id, "is not among the published events that were chosen")
		}
		if err := v.check(ctx, page); err != nil {
			return v.Verification, err
		}
		if len(page) < verifyPage {
			return v.Verification, nil
		}
		if after = page[len(page)-1].ID; options.Progress != nil {
			options.Progress(v.Checked, max(v.Checked, total[0].Count))
		}
	}
}

// placed is an event and where the broker said it was.
type placed struct {
	ID, Topic string
	Partition *int32
	Offset    *int64
}

func targetsOf(page []placed) []target {
	targets := make([]target, len(page))
	for i, e := range page {
		targets[i].ID = e.ID
	}
	return targets
}

type verifier struct {
	Verification
	kafka  *kafkaclient.Client
	topics map[string]kafkaclient.TopicInfo
}

func (v *verifier) check(ctx context.Context, page []placed) error {
	type place struct {
		topic     string
		partition int32
	}
	var order []place
	byPlace := map[place][]placed{}
	for _, e := range page {
		if e.Partition == nil || e.Offset == nil {
			v.Checked, v.Unplaced = v.Checked+1, v.Unplaced+1
			continue
		}
		at := place{e.Topic, *e.Partition}
		if byPlace[at] == nil {
			order = append(order, at)
		}
		byPlace[at] = append(byPlace[at], e)
	}
	for _, at := range order {
		topic, err := v.topic(ctx, at.topic)
		if err != nil {
			return err
		}
		if err := v.checkPartition(ctx, topic, at.partition, byPlace[at]); err != nil {
			return err
		}
		v.Checked += len(byPlace[at])
	}
	return nil
}

func (v *verifier) topic(ctx context.Context, name string) (kafkaclient.TopicInfo, error) {
	if _, known := v.topics[name]; !known {
		infos, err := v.kafka.DescribeTopics(ctx, name)
		if err != nil {
			return kafkaclient.TopicInfo{}, fmt.Errorf("ask Kafka about topic %s: %w", name, err)
		}
		if len(infos) != 1 {
			return kafkaclient.TopicInfo{}, fmt.Errorf("ask Kafka about topic %s: its answer leaves the topic out", name)
		}
		if err := infos[0].Err; err != nil {
			return kafkaclient.TopicInfo{}, fmt.Errorf("describe topic %s: %w: grant this client Describe, DescribeConfigs and Read on it", name, err)
		}
		v.topics[name] = infos[0]
	}
	return v.topics[name], nil
}

func (v *verifier) checkPartition(ctx context.Context, topic kafkaclient.TopicInfo, partition int32, events []placed) error {
	if int(partition) >= topic.Partitions {
		reason := "the partition does not exist"
		if topic.Missing {
			reason = "the topic does not exist"
		}
		for _, e := range events {
			v.miss(e, reason)
		}
		return nil
	}
	offsets := make([]int64, len(events))
	for i, e := range events {
		offsets[i] = *e.Offset
	}
	ids, span, err := v.kafka.ReadBack(ctx, topic.Name, partition, offsets)
	if err != nil {
		return err
	}
	for _, e := range events {
		switch id, occupied := ids[*e.Offset]; {
		case id == e.ID:
			v.Present++
		case occupied:
			v.miss(e, "another record is at its offset")
		case *e.Offset < span.First:
			v.Expired++
		case *e.Offset >= span.End:
			v.miss(e, "the partition ends before its offset")
		case compacted(topic):
			v.Compacted++
		default:
			v.miss(e, "no record is at its offset")
		}
	}
	return nil
}

func (v *verifier) miss(e placed, reason string) {
	if v.Missing++; len(v.MissingEvents) < maxMissing {
		v.MissingEvents = append(v.MissingEvents, MissingEvent{ID: e.ID, Topic: e.Topic, Partition: *e.Partition, Offset: *e.Offset, Reason: reason})
	}
}
