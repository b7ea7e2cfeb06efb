package admin

import (
	"fmt"

	"github.com/tailrace-go/tailrace/internal/text"
)

// checkRepeats goes by the forwarder's own report: its Kafka user may not be doctor's.
func (d *doctor) checkRepeats(status Status) string {
	for _, reason := range status.Forwarder.Repeats {
		d.warn("an event can reach Kafka twice after a fault, because "+reason,
			"fix that, or have every consumer of these topics skip the ids that it has seen, as handlers do")
	}
	return "the forwarder reports nothing that would make it repeat an event on Kafka"
}

func (d *doctor) checkPartitions(status Status) string {
	for _, g := range status.GrownTopics {
		d.warn(fmt.Sprintf("topic %s uses %d of its %d partitions, and has waited %s for %s",
			g.Topic, g.PartitionsInUse, g.Partitions, text.Roughly(status.At.Sub(g.Since)), g.WaitingFor),
			"run those consumers, or delete their groups if they are gone for good; to give up their order: tailrace repartition "+text.ShellWord(g.Topic))
	}
	return "no topic waits to use new partitions"
}
