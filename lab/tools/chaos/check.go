package main

import (
	"errors"
	"fmt"
)

// history is all that happened in a run.
type history struct {
	ledger []entry
	// records are in the order of their sending, and so of their offsets.
	records []record
	// grown has a topic for each partition that was added.
	grown []string
	// effects has the events that each handler applied, in that order.
	effects map[string][]int64

	timerMoves []timerMove
	firings    []firing
	// undone has the ids of the events whose entry into the outbox was lost on purpose.
	undone map[string]bool
}

// record is an event as the broker holds it. A garbled one has the number -1.
type record struct {
	step
	id        string
	topic     string
	partition int32
}

// tally compares what one reader got with what the ledger owes it.
type tally struct {
	owed int
	// lost were committed and never came. For skipped of them, a later event of
	// the key did, so they were not merely on their way.
	lost, skipped int
	// phantom were never committed, or came with another topic or key.
	phantom int
	// reordered first came after a later event of their key.
	reordered int
	// twice counts each further application of an event.
	twice int
	// stale counts the keys whose last record is not their newest event.
	stale int
	// early and afterCancel count scheduled events that were sent when they must not be.
	early, afterCancel int
	// examples has the first violation of each kind.
	examples []string
}

func (t *tally) note(counter *int, format string, args ...any) {
	if *counter++; *counter == 1 {
		t.examples = append(t.examples, fmt.Sprintf(format, args...))
	}
}

func (t tally) violations() int {
	return t.lost + t.phantom + t.reordered + t.twice + t.stale + t.early + t.afterCancel
}

// verdict is the checker's result.
type verdict struct {
	broker   tally
	handlers map[string]tally
	// echoes is for the events that the ordinary handler published.
	echoes tally
	// timers is for the scheduled events, of which stopped were cancelled or replaced.
	timers  tally
	stopped int
	// repeats are further copies of a record, with its id.
	repeats int
	// moves counts the times that a key went on in another partition.
	moves int
}

func (v verdict) total() (sum tally) {
	add := func(t tally) {
		sum.lost, sum.phantom = sum.lost+t.lost, sum.phantom+t.phantom
		sum.reordered, sum.twice, sum.stale = sum.reordered+t.reordered, sum.twice+t.twice, sum.stale+t.stale
		sum.early, sum.afterCancel = sum.early+t.early, sum.afterCancel+t.afterCancel
	}
	add(v.broker)
	add(v.echoes)
	add(v.timers)
	for _, t := range v.handlers {
		add(t)
	}
	return sum
}

// lane is the events that are ordered among themselves.
type lane struct {
	topic string
	key   int32
}

// trail is what the broker holds of a lane.
type trail struct {
	partition    int32
	moves        int
	newest, last int64
}

func check(h history) verdict {
	v := verdict{handlers: map[string]tally{}}
	type identity struct {
		id string
		n  int64
	}
	copies, trails := make(map[identity]bool, len(h.records)), map[lane]*trail{}
	var written, echoed []int64
	for _, rec := range h.records {
		if copies[identity{rec.id, rec.N}] {
			v.broker.note(&v.repeats, "event %d came again, in partition %d of %s", rec.N, rec.partition, rec.topic)
			if in := trails[lane{rec.topic, rec.Key}]; in != nil {
				in.last = rec.N
			}
			continue
		}
		copies[identity{rec.id, rec.N}] = true
		t, arrived, topic := &v.broker, &written, rec.topic
		if rec.topic == topicEchoes {
			t, arrived, topic = &v.echoes, &echoed, topicShared
		}
		if !inLedger(h.ledger, rec.N) || h.ledger[rec.N].topic != topic || h.ledger[rec.N].key != rec.Key {
			t.note(&t.phantom, "record %s on %s matches no event", rec.id, rec.topic)
			continue
		}
		in := trails[lane{rec.topic, rec.Key}]
		if in == nil {
			in = &trail{partition: rec.partition}
			trails[lane{rec.topic, rec.Key}] = in
		}
		// Two partitions have no order between them. Where the topic grew, the handlers' effects tell.
		if in.partition != rec.partition {
			if v.moves, in.moves = v.moves+1, in.moves+1; in.moves > growthsOf(h.grown, rec.topic) {
				t.note(&t.reordered, "%s of %s is in partitions %d and %d", rec.key(), rec.topic, in.partition, rec.partition)
			}
		}
		in.partition, in.newest, in.last = rec.partition, max(in.newest, rec.N), rec.N
		*arrived = append(*arrived, rec.N)
	}
	for key, in := range trails {
		if in.last != in.newest {
			v.broker.note(&v.broker.stale, "key %d of %s ends on event %d, and not on %d", key.key, key.topic, in.last, in.newest)
		}
	}
	v.broker.audit(h.ledger, []string{topicBulk, topicShared}, written)
	v.echoes.audit(h.ledger, reads[handlerOrdinary], echoed)
	v.timers, v.stopped = checkTimers(h.timerMoves, h.firings, h.undone)
	for handler, topics := range reads {
		var t tally
		t.audit(h.ledger, topics, h.effects[handler])
		v.handlers[handler] = t
	}
	return v
}

func inLedger(ledger []entry, n int64) bool { return n >= 0 && n < int64(len(ledger)) }

// audit checks that arrived has each committed event of topics once, each key's in order.
func (t *tally) audit(ledger []entry, topics []string, arrived []int64) {
	seen, latest := make([]bool, len(ledger)), map[lane]int64{}
	for _, n := range arrived {
		if !inLedger(ledger, n) || !ledger[n].owedTo(topics) {
			t.note(&t.phantom, "event %d came, but was never committed to %v", n, topics)
			continue
		}
		switch in := (lane{ledger[n].topic, ledger[n].key}); {
		case seen[n]:
			t.note(&t.twice, "event %d came twice", n)
		case n < latest[in]:
			t.note(&t.reordered, "event %d came after %d, both of key %d on %s", n, latest[in], in.key, in.topic)
		default:
			latest[in] = n
		}
		seen[n] = true
	}
	for n, e := range ledger {
		if !e.owedTo(topics) {
			continue
		}
		if t.owed++; seen[n] {
			continue
		}
		t.note(&t.lost, "event %d of key %d on %s never came", n, e.key, e.topic)
		if int64(n) < latest[lane{e.topic, e.key}] {
			t.skipped++
		}
	}
}

// judge returns nil if a run has passed. With a sabotage, that is when the checker
// has found the harm that it does.
func judge(v verdict, sabotage string, unfinished error) error {
	switch {
	case sabotage != "" && sabotages[sabotage].caught(v):
		return nil
	case sabotage != "":
		return errors.Join(fmt.Errorf("the checker did not catch the sabotage %q", sabotage), unfinished)
	case unfinished != nil:
		return unfinished
	case v.total().violations() > 0:
		return errors.New("a promise was broken")
	case v.broker.owed == 0:
		return errors.New("no event was committed, so the run shows nothing")
	case v.timers.owed == 0 || v.stopped == 0:
		return errors.New("no scheduled event was due, or none was cancelled, so the run shows nothing of them")
	}
	return nil
}
