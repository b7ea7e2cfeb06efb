package store

import (
	"slices"

	"github.com/lib/pq"
)

// Label is what an applied message's row keeps of it, for trace and erase. No verdict
// depends on it. Each field is short text, or "" for none.
type Label struct{ Topic, Type, AggregateType, Key string }

// labelColumns are the inbox's columns for a Label.
const labelColumns = `topic, event_type, aggregate_type, applied_key`

// labelArrays returns an array for each of labelColumns. A batch mostly shares all but the
// keys, so such an array has its one value only, which saves sending and parsing the rest.
func labelArrays(n int, label func(int) Label) []any {
	topics, types, aggregateTypes, keys := make(pq.StringArray, n), make(pq.StringArray, n), make(pq.StringArray, n), make(pq.StringArray, n)
	for i := range n {
		l := label(i)
		topics[i], types[i], aggregateTypes[i], keys[i] = l.Topic, l.Type, l.AggregateType, l.Key
	}
	shared := func(values pq.StringArray) pq.StringArray {
		if slices.ContainsFunc(values, func(v string) bool { return v != values[0] }) {
			return values
		}
		return values[:min(n, 1)]
	}
	return []any{shared(topics), shared(types), shared(aggregateTypes), keys}
}
