package main

import (
	"io"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tailrace-go/tailrace/config"
	"github.com/tailrace-go/tailrace/lab/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// soundHistory has events 0, 1 and 3 of one key, 2 rolled back, 4 of another key,
// and 5 of the first key on another topic.
func soundHistory() history {
	h := history{
		ledger: []entry{
			{topicShared, 7, true}, {topicShared, 7, true}, {topicShared, 7, false}, {topicShared, 7, true},
			{topicShared, 8, true}, {topicBulk, 7, true},
		},
		effects: map[string][]int64{handlerOrdinary: {0, 1, 3, 4}, handlerConcurrent: {4, 0, 1, 3}, handlerBatch: {5, 0, 4, 1, 3}, handlerCaller: {0, 4, 1, 3}},
	}
	h.put(topicShared, 0, 1, 3, 4)
	h.put(topicBulk, 5)
	h.put(topicEchoes, 4, 0, 1, 3)
	soundTimers(&h)
	return h
}

// put replaces the records of a topic.
func (h *history) put(topic string, events ...int64) {
	h.records = slices.DeleteFunc(h.records, func(r record) bool { return r.topic == topic })
	for _, n := range events {
		h.records = append(h.records, record{step: step{n, h.ledger[n].key}, id: topic + strconv.FormatInt(n, 10), topic: topic})
	}
}

func (h *history) last() *record { return &h.records[len(h.records)-1] }

func TestTheCheckerCountsEachKindOfHarm(t *testing.T) {
	for name, c := range map[string]struct {
		change  func(*history)
		want    tally
		repeats int
	}{
		"nothing":                             {change: func(*history) {}},
		"a repeat after a newer event":        {change: func(h *history) { h.put(topicShared, 0, 1, 3, 1, 3, 4) }, repeats: 2},
		"a key that ends on a repeat":         {change: func(h *history) { h.put(topicShared, 0, 1, 3, 0, 1, 4) }, want: tally{stale: 1}, repeats: 2},
		"a key that moves as its topic grows": {change: func(h *history) { h.last().partition, h.grown = 1, []string{topicEchoes} }},

		"a missing record":           {change: func(h *history) { h.put(topicShared, 0, 3, 4) }, want: tally{lost: 1}},
		"an empty broker":            {change: func(h *history) { h.records = nil }, want: tally{lost: 9}},
		"a rolled-back record":       {change: func(h *history) { h.put(topicShared, 0, 1, 2, 3, 4) }, want: tally{phantom: 1}},
		"a record on a wrong topic":  {change: func(h *history) { h.put(topicBulk, 5, 4) }, want: tally{phantom: 1}},
		"a record with a wrong key":  {change: func(h *history) { h.last().Key = 8 }, want: tally{lost: 1, phantom: 1}},
		"a record nobody wrote":      {change: func(h *history) { h.last().N = 6 }, want: tally{lost: 1, phantom: 1}},
		"a garbled record":           {change: func(h *history) { h.last().N = -1 }, want: tally{lost: 1, phantom: 1}},
		"swapped records":            {change: func(h *history) { h.put(topicShared, 1, 0, 3, 4) }, want: tally{reordered: 1}},
		"a swap that a repeat hides": {change: func(h *history) { h.put(topicShared, 1, 0, 1, 3, 4) }, want: tally{reordered: 1}, repeats: 1},
		"a key in two partitions":    {change: func(h *history) { h.last().partition = 1 }, want: tally{reordered: 1}},

		"a key that moves back": {
			change: func(h *history) { h.records[len(h.records)-2].partition, h.grown = 1, []string{topicEchoes} }, want: tally{reordered: 1},
		},

		"a missing effect":       {change: func(h *history) { h.effects[handlerBatch] = []int64{0, 1, 3, 4} }, want: tally{lost: 1}},
		"an idle handler":        {change: func(h *history) { delete(h.effects, handlerConcurrent) }, want: tally{lost: 4}},
		"a rolled-back effect":   {change: func(h *history) { h.effects[handlerOrdinary] = []int64{0, 1, 2, 3, 4} }, want: tally{phantom: 1}},
		"another topic's effect": {change: func(h *history) { h.effects[handlerOrdinary] = []int64{0, 1, 3, 4, 5} }, want: tally{phantom: 1}},
		"swapped effects":        {change: func(h *history) { h.effects[handlerConcurrent] = []int64{3, 0, 1, 4} }, want: tally{reordered: 2}},
		"a doubled effect":       {change: func(h *history) { h.effects[handlerOrdinary] = []int64{0, 1, 0, 3, 4} }, want: tally{twice: 1}},

		"a handler's event missing": {change: func(h *history) { h.put(topicEchoes, 0, 1, 3) }, want: tally{lost: 1}},
		"a handler's event whose commit was lost": {change: func(h *history) {
			h.put(topicEchoes, 0, 1, 3, 4, 4)
			h.last().id = "undone"
			h.records = withoutUndone(h.records, map[string]bool{"undone": true})
		}},
		"a lost commit that is never made again": {
			change: func(h *history) { h.records = withoutUndone(h.records, map[string]bool{topicEchoes + "4": true}) }, want: tally{lost: 1},
		},
		"a handler's event published twice": {
			change: func(h *history) { h.put(topicEchoes, 0, 1, 3, 4, 4); h.last().id = "another" }, want: tally{twice: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			h := soundHistory()
			c.change(&h)
			v := check(h)
			require.Equal(t, c.want, v.total())
			require.Equal(t, c.repeats, v.repeats)
			require.Equal(t, 5, v.broker.owed)
			require.Equal(t, c.want.violations() == 0, judge(v, "", nil) == nil)
		})
	}
}

func TestARunFailsIfItStallsOrIsEmpty(t *testing.T) {
	require.ErrorIs(t, judge(check(soundHistory()), "", errStalled), errStalled)
	require.ErrorContains(t, judge(check(history{}), "", nil), "no event")
}

func TestASabotagePassesOnlyByTheHarmThatItDoes(t *testing.T) {
	slow, skipping, doubling := soundHistory(), soundHistory(), soundHistory()
	slow.put(topicShared, 0, 1)
	skipping.put(topicShared, 0, 3, 4)
	doubling.effects[handlerBatch] = []int64{0, 1, 3, 4, 5, 5}
	for sabotage, harmed := range map[string]history{sabotageCursor: skipping, sabotageLeaderAcks: skipping, sabotageNoDedup: doubling} {
		require.NoError(t, judge(check(harmed), sabotage, errStalled), sabotage)
		require.ErrorContains(t, judge(check(soundHistory()), sabotage, nil), "did not catch")
		require.ErrorContains(t, judge(check(slow), sabotage, errStalled), "did not catch")
	}
}

func TestARecordMustAgreeWithItsKey(t *testing.T) {
	read := func(key, value string) record {
		return recordOf(&kgo.Record{Topic: topicBulk, Partition: 2, Key: []byte(key), Value: []byte(value),
			Headers: []kgo.RecordHeader{{Key: "ce_id", Value: []byte("a")}}})
	}
	require.Equal(t, record{step{3, 7}, "a", topicBulk, 2}, read("key-7", `{"n": 3, "key": 7}`))
	require.EqualValues(t, -1, read("key-8", `{"n": 3, "key": 7}`).N)
	require.EqualValues(t, -1, read("key-7", `{"n": 3, "key": 7`).N)
	require.EqualValues(t, -1, read("key-7", `{"key": 7}`).N)
}

func TestBadFlagsAreRefusedByName(t *testing.T) {
	for want, args := range map[string][]string{
		"polling or cdc": {"-source", "debezium"},
		"cursor, leader-acks, no-dedup, unlocked-release": {"-sabotage", "fire"},
		"failover, restore":   {"-only", "deploy,flood"},
		"above zero":          {"-rate", "0"},
		`"100" is not a flag`: {"100"},
	} {
		_, err := parseOptions(args, io.Discard)
		require.ErrorContains(t, err, want)
	}
	o, err := parseOptions([]string{"-source", " CDC "}, io.Discard)
	require.NoError(t, err)
	require.Equal(t, config.SourceCDC, o.source)
}
