package main

import (
	"fmt"
	"maps"
	"slices"
	"text/tabwriter"
	"time"
)

func (r *rig) report(v verdict) {
	table := tabwriter.NewWriter(r.out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "\nchecked\tevents\tlost\tphantom\treordered\tapplied twice")
	var examples []string
	row := func(name string, t tally) {
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%d\n", name, t.owed, t.lost, t.phantom, t.reordered, t.twice)
		for _, example := range t.examples {
			examples = append(examples, name+": "+example)
		}
	}
	row("broker", v.broker)
	for _, name := range slices.Sorted(maps.Keys(v.handlers)) {
		row(name+" handler", v.handlers[name])
	}
	row("events from a handler", v.echoes)
	row("scheduled events", v.timers)

	total, w := v.total(), r.writers
	fmt.Fprintf(table, `
events	%d
faults	%d
lost	%d
phantom	%d
reordered	%d
applied twice	%d
keys that end on an old value	%d
scheduled events sent early	%d
sent after a cancel	%d, of %d cancelled or replaced
repeats on the wire	%d
partitions added	%d, which moved a key %d times
longest recovery	%s
dead letters replayed	%d
handler's events undone	%d, by restores and failovers
transactions	%d late, %d through SQL, %d not committed, %d with an unanswered commit
run	%s, source %s, seed %d, %d events/s offered
timeouts	lease %s, Kafka request %s, metadata refresh %s, consumer session %s, handler %s

`, v.broker.owed, r.injected.Load(), total.lost, total.phantom, total.reordered, total.twice, total.stale,
		total.early, total.afterCancel, v.stopped, v.repeats, len(r.grown), v.moves,
		r.longestRecovery.Round(100*time.Millisecond), r.replayed, len(r.undone),
		w.late.Load(), w.fromSQL.Load(), w.rolledBack.Load(), w.inDoubt.Load(),
		time.Since(r.began).Round(time.Second), r.source, r.seed, r.rate,
		leaseTTL, kafkaTimeout, metadataRefresh, sessionTimeout, handlerTimeout)
	_ = table.Flush()
	for _, example := range examples {
		fmt.Fprintln(r.out, example)
	}
}
