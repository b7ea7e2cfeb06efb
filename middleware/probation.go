package middleware

import (
	"context"
	"errors"
	"math/rand/v2"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/tailrace-go/tailrace/broker"
)

// A message that kills its process leaves no error to count. But it is the first
// new message that the next process gets from its partition. So each process
// writes down that one message before trying it, and all others cost nothing.

const (
	// maxStarts is how many processes start on a message before it is parked.
	maxStarts = 3
	// maxCrashes is how many deaths make a parked message a dead letter. One that
	// comes from probation has one try left, apart from other suspects, because it
	// may only have been running beside the guilty one.
	maxCrashes = 3
)

// thisProcess keeps a redelivery to a live process from counting as a death.
var thisProcess = rand.Int64()

var errKillsProcess = errors.New("the process died each time that it handled this message")

// stream is a line of messages that come one after another.
type stream struct {
	topic     string
	partition int32
	worker    int
}

func streamOf(msg *message.Message) stream {
	origin := broker.OriginOf(msg)
	return stream{origin.Topic, origin.Partition, origin.Worker}
}

func (in *Inbox) onProbation(h message.HandlerFunc, msg *message.Message) (produced []*message.Message, err error) {
	ctx := msg.Context()
	handler, err := in.handlerID(ctx)
	if err != nil {
		return nil, err
	}
	members, isBatch := broker.BatchOf(msg)
	id, starts, err := in.store.Inbox.StartProbation(ctx, handler, idsOf(in.receive(handler, members)), thisProcess)
	switch {
	case err != nil:
		return nil, unavailable(err)
	case starts == 0: // all are repeats
		return in.isolate(h, msg)
	case isBatch && starts > 1: // any of them may be the one
		for i := 0; i < len(members) && err == nil; i++ {
			_, err = in.onProbation(h, alone(msg, members[i]))
		}
	case starts > maxStarts:
		err = in.park(msg, errKillsProcess, maxCrashes-1)
	default:
		produced, err = in.isolate(h, msg)
	}

	ending, cancel := context.WithTimeout(context.WithoutCancel(ctx), leeway)
	defer cancel()
	if err := in.store.Inbox.EndProbation(ending, handler, id); err != nil {
		in.log.Debug("a note of probation is left for housekeeping", "error", err)
	}
	if err == nil {
		in.proven.Store(streamOf(msg), true)
	}
	return produced, err
}
