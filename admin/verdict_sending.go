package admin

import (
	"fmt"
	"strings"
	"time"

	"github.com/tailrace-go/tailrace/internal/text"
)

const eventsWait = "Nothing is lost. Services can still publish, and their events wait in the outbox, in order."

var sendingConditions = []condition{
	{
		kind: "broker_down", level: LevelCritical, alert: "TailraceBrokerUnreachable",
		find: findBrokerDown,
		what: says("The broker does not answer"),
		safe: eventsWait, fix: "Bring the broker or the network back. Replay nothing and restart nothing: all resumes by itself.",
		explains: []string{"topic_paused", "backlog_old", "lag_unknown", "handler_stalled"},
	},
	{
		kind: "no_forwarder", level: LevelCritical, alert: "TailraceNoForwarder",
		find: func(s *Status) []symptom {
			since := latest(s.Forwarder.ExpiresAt, s.Forwarder.ReleasedAt)
			return when(!s.Forwarder.Active && s.At.Sub(since) > handover, symptom{since: since, count: s.Unsent})
		},
		what: func(t tally) string {
			return "No forwarder is running" + andWaiting(t.count, "event waits", "events wait")
		},
		safe: eventsWait, fix: "Start the service, or a forwarder of its own. If one runs already, read its log.", command: "tailrace forward",
		explains: []string{"backlog_old"},
	},
	{
		kind: "topic_paused", level: LevelCritical, alert: "TailraceTopicPaused",
		find: findPausedTopics,
		what: func(t tally) string { return "The broker takes no events for " + t.subject },
		safe: eventsWait, fix: "Fix the cause at the broker. Replay nothing and restart nothing: a paused topic resumes by itself.", command: "tailrace doctor",
		explains: []string{"backlog_old"},
	},
	{
		kind: "failed_events", level: LevelCritical, alert: "TailraceFailedEvents",
		find: inTopics(func(_ *Status, t TopicStatus) (symptom, bool) {
			detail := fmt.Sprintf("Topic %s has %s%s.", t.Topic, counted(t.Failed, "failed event", "failed events"), andHeld(t.Held))
			return symptom{count: t.Failed, since: t.FailedSince, detail: detail}, t.Failed > 0
		}),
		what: func(t tally) string { return counted(t.count, "failed event needs you", "failed events need you") },
		safe: "They are kept. Later events of their keys are held, and other keys flow.",
		fix:  "See why the broker refused them, fix that and replay them; or discard them.", command: "tailrace list --state failed", page: "list?state=failed",
		explains: []string{"backlog_old"},
	},
	adoptionStopped,
	takeoverUnfinished,
	scheduledLate,
	{
		kind: "source_trouble", level: LevelWarning, alert: "TailraceSourceTrouble",
		find: func(s *Status) []symptom {
			f := s.Forwarder
			return when(f.Active && f.SourceTrouble != "", symptom{detail: fmt.Sprintf("Source %s is in trouble: %s", f.Source, gist(f.SourceTrouble))})
		},
		what: says("The forwarder cannot use its source"),
		safe: "Nothing is lost. With cdc the forwarder polls meanwhile; with debezium, events wait for the connector.",
		fix:  "Fix the cause above, or switch back to polling.", command: "tailrace doctor",
	},
	{
		kind: "backlog_old", level: LevelWarning, alert: "TailraceBacklogOld",
		find: inTopics(func(s *Status, t TopicStatus) (symptom, bool) {
			age := t.OldestUnsentAge.Duration()
			return symptom{count: t.Unsent, since: before(s.At, t.OldestUnsentAge)}, age > 5*time.Minute || age > stallMargin && t.Rate == 0
		}),
		what: func(t tally) string {
			return t.verb("is", "are") + " behind" + andWaiting(t.count, "event waits", "events wait")
		},
		safe: eventsWait, command: "tailrace doctor",
		fix: "If the number falls, a backlog is draining. If not, look at the database's load and, with debezium, at the connector.",
	},
}

var upkeepConditions = []condition{
	{
		kind: "slot_retains_wal", level: LevelWarning, alert: "TailraceSlotRetainsWAL",
		find: func(s *Status) (all []symptom) {
			for _, slot := range s.Slots {
				all = append(all, when(slot.RetainedBytes > 1<<30, symptom{detail: fmt.Sprintf("Slot %s retains %s.", slot.Name, text.Bytes(slot.RetainedBytes))})...)
			}
			return all
		},
		what: says("A replication slot retains over 1 GiB of WAL"),
		safe: "Nothing is lost, but the database's disk can fill.", fix: "Start the slot's reader, or have its owner drop it.",
	},
	{
		kind: "cleanup_fails", level: LevelWarning, alert: "TailraceCleanupFails",
		find: func(s *Status) []symptom {
			since := s.Cleanup.FailingSince // a pass comes about once a minute, and one may fail
			return when(!since.IsZero() && s.At.Sub(since) > 3*time.Minute, symptom{since: since, detail: gist(s.Cleanup.Failure)})
		},
		what: says("The cleanup keeps failing"),
		safe: "Events flow, but history and the inbox grow.", fix: "Fix the cause above. The cleanup is tried again each minute.", command: "tailrace cleanup",
	},
	{
		kind: "topic_grown", level: LevelWarning,
		find: func(s *Status) []symptom {
			return inEach(s.GrownTopics, func(g GrownTopic) symptom {
				return symptom{topic: g.Topic, since: g.Since, detail: fmt.Sprintf("Topic %s uses %d of its %d partitions. To keep keys in order, it waits for %s.",
					g.Topic, g.PartitionsInUse, g.Partitions, gist(g.WaitingFor))}
			})
		},
		what: func(t tally) string { return t.verb("waits", "wait") + " to use new partitions" },
		safe: "Events flow through the old partitions, in order.",
		fix:  "Let the consumer groups catch up. Or end the wait, and one that is behind may read a key out of order.", command: "tailrace repartition NAME",
	},
}

func findBrokerDown(s *Status) []symptom {
	if !s.BrokerDown {
		return nil
	}
	var paused symptom
	var topics int64
	for _, t := range s.Topics {
		if t.Paused != "" {
			topics, paused.count, paused.since = topics+1, paused.count+t.Unsent, earliest(paused.since, before(s.At, t.OldestUnsentAge))
		}
	}
	paused.detail = counted(topics, "topic is paused", "topics are paused") + andWaiting(paused.count, "event waits", "events wait") + "."
	return append(when(topics > 0, paused), symptom{detail: gist(s.BrokerTrouble)})
}

// findPausedTopics gives each reason once, however many topics share it.
func findPausedTopics(s *Status) []symptom {
	found := inTopics(func(s *Status, t TopicStatus) (symptom, bool) {
		return symptom{since: before(s.At, t.OldestUnsentAge), detail: gist(t.Paused)}, t.Paused != "" && t.OldestUnsentAge.Duration() > handover
	})(s)
	topics := map[string][]string{}
	for _, f := range found {
		topics[f.detail] = append(topics[f.detail], f.topic)
	}
	for reason, names := range topics {
		topics[reason] = []string{text.Clip(strings.Join(names, ", "), 200) + ": " + reason}
	}
	for i, f := range found {
		found[i].detail = topics[f.detail][0]
	}
	return found
}

func andWaiting(n int64, singular, plural string) string {
	if n == 0 {
		return ""
	}
	return ", and " + counted(n, singular, plural)
}

func andHeld(n int64) string { return andWaiting(n, "more is held behind", "more are held behind") }
