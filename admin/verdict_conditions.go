package admin

import (
	"slices"
	"time"
)

// An alert waits for minutes, so as to wake nobody in vain. The verdict waits only for
// as long as a healthy system can look the same.
const (
	// handover covers a rolling deploy's change of forwarder or instance, and an election of a partition's leader.
	handover = 5 * time.Second
	// stallMargin is how long past its slowest attempt a handler may finish nothing, and a topic send nothing.
	stallMargin = 30 * time.Second
	// passing is how long a busy handler may take over a retry, or a deploy over a new route.
	passing = 30 * time.Second
)

// conditions has each cause before its effects.
var conditions = slices.Concat(sendingConditions, handlingConditions, upkeepConditions)

// when is the symptom if it holds.
func when(holds bool, s symptom) []symptom {
	if !holds {
		return nil
	}
	return []symptom{s}
}

func says(what string) func(tally) string { return func(tally) string { return what } }

// inTopics finds a symptom in each topic for which find reports true.
func inTopics(find func(*Status, TopicStatus) (symptom, bool)) func(*Status) []symptom {
	return func(s *Status) (all []symptom) {
		for _, t := range s.Topics {
			if found, holds := find(s, t); holds {
				found.topic = t.Topic
				all = append(all, found)
			}
		}
		return all
	}
}

// inHandlers finds a symptom in each handler for which find reports true.
func inHandlers(find handlerCheck) func(*Status) []symptom {
	return func(s *Status) (all []symptom) {
		for _, h := range s.Handlers {
			if found, holds := find(s, h); holds {
				found.handler = h.Handler
				all = append(all, found)
			}
		}
		return all
	}
}

// inEach makes a symptom of each entry of a list.
func inEach[T any](list []T, describe func(T) symptom) []symptom {
	all := make([]symptom, len(list))
	for i, entry := range list {
		all[i] = describe(entry)
	}
	return all
}
