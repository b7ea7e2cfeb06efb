package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"time"
)

// journal is the events that were sent, and what a service has said of them so far.
type journal struct {
	file    *os.File
	unread  bytes.Buffer
	events  []sentEvent
	entries map[entryKind][]entry
	// handled has, by handler and event, the end of the first call that succeeded.
	handled     [][]time.Time
	failedCalls int
}

type sentEvent struct {
	key, partition int
	at             time.Time
	long           bool // its call is not of the usual length
}

// span is the numbers of some events.
type span []int

func createJournal(path string, handlers int) (*journal, error) {
	file, err := os.Create(path)
	return &journal{file: file, entries: map[entryKind][]entry{}, handled: make([][]time.Time, handlers)}, err
}

func (j *journal) add(e sentEvent) {
	j.events = append(j.events, e)
	for h := range j.handled {
		j.handled[h] = append(j.handled[h], time.Time{})
	}
}

// read takes in the lines that are new, and whole.
func (j *journal) read() error {
	if _, err := j.unread.ReadFrom(j.file); err != nil {
		return err
	}
	for line := range bytes.Lines(j.unread.Next(bytes.LastIndexByte(j.unread.Bytes(), '\n') + 1)) {
		var e entry
		if err := json.Unmarshal(line, &e); err != nil {
			return err
		}
		j.entries[e.Kind] = append(j.entries[e.Kind], e)
		switch {
		case e.Kind != callEnded:
		case e.Handler >= len(j.handled) || e.N >= len(j.events):
			return fmt.Errorf("handler %d got event %d, which was never sent to it", e.Handler, e.N)
		case e.Failed:
			j.failedCalls++
		case j.handled[e.Handler][e.N].IsZero():
			j.handled[e.Handler][e.N] = e.Ended
		}
	}
	return nil
}

// since returns the events from one on.
func (j *journal) since(first int) (events span) {
	for n := first; n < len(j.events); n++ {
		events = append(events, n)
	}
	return events
}

func (j *journal) except(events span, leaveOut func(sentEvent) bool) span {
	return slices.DeleteFunc(slices.Clone(events), func(n int) bool { return leaveOut(j.events[n]) })
}

func (j *journal) isHandled(n int) bool {
	return !slices.ContainsFunc(j.handled, func(ends []time.Time) bool { return ends[n].IsZero() })
}

// allHandled returns the condition that every handler has handled the events.
func (j *journal) allHandled(events span) func() bool {
	return func() bool {
		for len(events) > 0 && j.isHandled(events[0]) {
			events = events[1:]
		}
		return len(events) == 0
	}
}

// end is when a handler was done with an event. One that still waits counts as done now.
func (j *journal) end(handler, n int) time.Time {
	if at := j.handled[handler][n]; !at.IsZero() {
		return at
	}
	return time.Now()
}

// throughput is how many of the events the first handler has handled, and in what time.
func (j *journal) throughput(events span, began time.Time) (s sample) {
	for _, n := range events {
		s.Elapsed = max(s.Elapsed, j.end(0, n).Sub(began))
		if !j.handled[0][n].IsZero() {
			s.Events++
		}
	}
	return s
}

// delays measures from the sending of each event to the end of a handler's call,
// and the longest time for which a partition had one waiting and finished none.
func (j *journal) delays(handler int, events span) sample {
	var delays []time.Duration
	var longest time.Duration
	ends := map[int][]time.Time{} // by partition
	for _, n := range events {
		partition := j.events[n].partition
		ends[partition] = append(ends[partition], j.end(handler, n))
	}
	for _, times := range ends {
		slices.SortFunc(times, time.Time.Compare)
	}
	for _, n := range events {
		e, end := j.events[n], j.end(handler, n)
		delays = append(delays, end.Sub(e.at))
		// The longest part of this event's wait in which its partition finished nothing.
		times, from := ends[e.partition], e.at
		first, _ := slices.BinarySearchFunc(times, from, time.Time.Compare)
		for _, to := range times[first:] {
			if to.After(end) {
				break
			}
			longest, from = max(longest, to.Sub(from)), to
		}
	}
	s := percentiles(delays)
	s.set(standstill, longest.Seconds())
	return s
}

func percentiles(times []time.Duration) sample {
	if len(times) == 0 {
		return sample{}
	}
	slices.Sort(times)
	return sample{Events: len(times), P50: percentile(times, 50), P99: percentile(times, 99)}
}

// peak is the highest figure of a kind that an instance has noted.
func (j *journal) peak(kind entryKind) (highest float64) {
	for _, e := range j.entries[kind] {
		highest = max(highest, float64(e.N))
	}
	return highest
}

// checkCalls checks the order of each handler's successful calls. A call may be made again, so those are only counted.
func (j *journal) checkCalls() (repeats, missing int, err error) {
	succeeded := make([][]int, len(j.handled))
	for _, e := range j.entries[callEnded] {
		if !e.Failed {
			succeeded[e.Handler] = append(succeeded[e.Handler], e.N)
		}
	}
	for _, numbers := range succeeded {
		r, m, err := j.checkOrder(numbers)
		if err != nil {
			return 0, 0, err
		}
		repeats, missing = repeats+r, missing+m
	}
	return repeats, missing, nil
}

// checkOrder returns an error if an event first comes before an earlier one of its key.
func (j *journal) checkOrder(numbers []int) (repeats, missing int, err error) {
	due := map[int][]int{}
	for n, e := range j.events {
		due[e.key] = append(due[e.key], n)
	}
	for _, n := range numbers {
		switch key := j.events[n].key; {
		case len(due[key]) == 0 || n < due[key][0]:
			repeats++
		case n > due[key][0]:
			return 0, 0, fmt.Errorf("event %d was handled without event %d of its key before it", n, due[key][0])
		default:
			due[key] = due[key][1:]
		}
	}
	return repeats, len(j.events) - len(numbers) + repeats, nil
}
