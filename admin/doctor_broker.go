package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/housekeeping"
	"github.com/tailrace-go/tailrace/internal/store"
	"github.com/tailrace-go/tailrace/internal/text"
)

// usedTopic is a topic that this database sends to or reads.
type usedTopic struct {
	kafkaclient.TopicInfo
	sentTo, handled bool
}

// setting is one of the topic's numbers, if the broker gave it.
func (t usedTopic) setting(name string) (int64, bool) {
	n, err := strconv.ParseInt(t.Config[name], 10, 64)
	return n, err == nil
}

func (t usedTopic) alter(setting string) string {
	return fmt.Sprintf("kafka-configs.sh --bootstrap-server HOST:PORT --alter --topic %s --add-config %s", text.ShellWord(t.Name), setting)
}

func (d *doctor) checkTopics(ctx context.Context) (string, error) {
	if d.kafka == nil {
		d.add(SeveritySkipped, "there is no Kafka to ask; set TAILRACE_KAFKA_BROKERS to have its topics checked", "")
		return "", nil
	}
	used, err := d.usedTopics(ctx)
	if err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, 2*d.cfg.Kafka.Timeout)
	defer cancel()
	infos, err := d.kafka.DescribeTopics(ctx, slices.Sorted(maps.Keys(used))...)
	if err != nil {
		d.problem("Kafka does not answer: "+err.Error(), "check that it runs, and TAILRACE_KAFKA_BROKERS with its TLS and SASL settings")
	}
	slices.SortFunc(infos, func(a, b kafkaclient.TopicInfo) int { return strings.Compare(a.Name, b.Name) })
	for _, info := range infos {
		switch topic := used[info.Name]; {
		case info.Missing:
			d.problem("topic "+info.Name+" does not exist", "create it, or declare it with App.CreateTopics")
		case info.Err != nil:
			d.warn(fmt.Sprintf("topic %s could not be checked: %s", info.Name, info.Err), "grant this client Describe and DescribeConfigs on it")
		default:
			topic.TopicInfo = info
			d.topics = append(d.topics, topic)
		}
	}
	return fmt.Sprintf("Kafka answers, and has every topic in use (%d)", len(used)), nil
}

func (d *doctor) usedTopics(ctx context.Context) (map[string]usedTopic, error) {
	sentTo, err := store.Ask[TopicStatus](ctx, d.store, store.Timeout, store.RecentTopics())
	if err != nil {
		return nil, err
	}
	status, err := d.status()
	if err != nil {
		return nil, err
	}
	used := map[string]usedTopic{}
	for _, t := range slices.Concat(sentTo, status.Topics) {
		used[t.Topic] = usedTopic{sentTo: true}
	}
	for _, h := range status.Handlers {
		for _, name := range h.Topics {
			if !h.Retired {
				used[name] = usedTopic{sentTo: used[name].sentTo, handled: true}
			}
		}
	}
	return used, nil
}

func (d *doctor) checkReplication(context.Context) (string, error) {
	for _, t := range d.topics {
		switch least, known := t.setting("min.insync.replicas"); {
		case t.Replicas == 1:
			d.warn("topic "+t.Name+" has one replica, so the loss of a broker's disk loses events", "outside development, give it 3, with min.insync.replicas=2")
		case !known:
			d.add(SeveritySkipped, "the broker gives no min.insync.replicas for topic "+t.Name, "")
		case least < 2:
			d.problem(fmt.Sprintf("topic %s has min.insync.replicas=%d, so one broker alone can acknowledge an event and then lose it", t.Name, least),
				t.alter("min.insync.replicas=2"))
		case int64(t.Replicas) < least:
			d.problem(fmt.Sprintf("topic %s has %d replicas and min.insync.replicas=%d, so it pauses whenever a broker restarts, "+
				"and before Kafka 3.7 takes no events", t.Name, t.Replicas, least), "add replicas")
		case int64(t.InSync) < least:
			d.problem(fmt.Sprintf("topic %s has a partition with %d in-sync replicas and needs %d, so it takes no events", t.Name, t.InSync, least),
				"bring the missing brokers back")
		case int64(t.Replicas) == least:
			d.warn(fmt.Sprintf("topic %s needs all of its %d replicas, so it pauses whenever a broker restarts", t.Name, least), "give it one more replica")
		}
		if t.Config["unclean.leader.election.enable"] == "true" {
			d.problem("topic "+t.Name+" lets a replica that lacks events become its leader", t.alter("unclean.leader.election.enable=false"))
		}
	}
	return "an acknowledged event is on two brokers or more", nil
}

func (d *doctor) checkSizes(context.Context) (string, error) {
	const headers = 40 << 10 // the most that publishing accepts beside the payload
	needed := int64(d.cfg.MaxPayloadBytes + headers)
	for _, t := range d.topics {
		if limit, known := t.setting("max.message.bytes"); known && t.sentTo && limit < needed {
			d.warn(fmt.Sprintf("topic %s takes %d bytes and publishing accepts %d, so a large event commits and then fails", t.Name, limit, d.cfg.MaxPayloadBytes),
				"lower TAILRACE_MAX_PAYLOAD_BYTES, or: "+t.alter(fmt.Sprint("max.message.bytes=", needed)))
		}
	}
	return "every topic takes the largest payload that publishing accepts", nil
}

// checkRetention looks for records that can outlast their inbox rows. Kafka
// deletes whole segments, so a record can stay a segment's time past its retention.
func (d *doctor) checkRetention(ctx context.Context) (string, error) {
	policy, err := housekeeping.LoadPolicy(ctx, d.store, d.cfg.Retention)
	if err != nil {
		return "", err
	}
	inbox := policy.Inbox()
	for _, t := range d.topics {
		retention, known := t.setting("retention.ms")
		segment, _ := t.setting("segment.ms")
		again := fmt.Sprintf(" and the inbox remembers for %s, so a handler that reads it again can apply a message twice", text.FormatDuration(inbox))
		const century = 100 * 365 * 24 * int64(time.Hour/time.Millisecond)
		switch {
		case !t.handled:
		case retention < 0 || retention > century || compacted(t.TopicInfo) && !strings.Contains(t.Config["cleanup.policy"], "delete"):
			d.warn("topic "+t.Name+" keeps records for ever"+again, "never rewind or lose its handlers' offsets, or give it a retention.ms below TAILRACE_INBOX_RETENTION")
		case !known:
			d.add(SeveritySkipped, "the broker gives no retention.ms for topic "+t.Name, "")
		default:
			longest := time.Duration(retention+min(segment, century)) * time.Millisecond
			if longest > inbox || retention >= inbox.Milliseconds() {
				const day = 24 * time.Hour
				d.warn(fmt.Sprintf("topic %s can keep a record for %s (retention.ms and segment.ms)%s", t.Name, text.Roughly(longest), again),
					"set TAILRACE_INBOX_RETENTION="+text.FormatDuration(longest.Truncate(day)+day)+", or shorten the topic's")
			}
		}
	}
	return "the inbox remembers for as long as the handlers' topics keep records", nil
}
