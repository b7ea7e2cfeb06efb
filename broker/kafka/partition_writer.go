package kafka

import (
	"errors"
	"math"
	"net"

	"github.com/IBM/sarama"

	"github.com/tailrace-go/tailrace/broker/kafkaclient"
	"github.com/tailrace-go/tailrace/internal/store"
)

var errIdentityReused = errors.New("the broker took a new batch for a repeat: this producer id and epoch were used before, as after a restore")

// partitionWriter is what a term knows of one partition's log.
//
// Invariant: a sequence number is used for one batch only. A batch whose answer was
// lost is sent again unchanged, or its producer is given up. Otherwise the broker
// could acknowledge other records as a repeat of it, and store none of them.
type partitionWriter struct {
	id       int32
	producer store.Producer
	sequence int32
	// fenced means that the log has a batch of this producer, so it refuses older ones.
	fenced     bool
	doubt      *batch // sent, and perhaps stored
	spent      spentIdentity
	rejections int

	// follows names a boundary. Unless alwaysFollows, it is nil once the log has it from this term.
	follows       *sarama.RecordHeader
	alwaysFollows bool

	// Every event below reported has been acked to the forwarder, and every
	// one below scanned has been or is in the tail.
	reported, scanned int64
	end               int64 // of the log, at the last look
	tail              tail
}

// spentIdentity is a producer that a partition cannot go on with, unless why is nil.
type spentIdentity struct {
	producer store.Producer
	why      error
	// needsNewID means that a higher epoch may have been used as well.
	needsNewID bool
}

func (p *partitionWriter) become(producer store.Producer) {
	p.producer, p.sequence, p.fenced, p.spent = producer, 0, false, spentIdentity{}
}

func (p *partitionWriter) giveUp(why error, needsNewID bool) {
	p.doubt, p.fenced, p.spent = nil, false, spentIdentity{p.producer, why, needsNewID}
}

// unresolved reports whether the log may hold events, numbered above a point, that
// have yet to be acked. A probe finds a whole lost batch, and acks only one event of it.
func (p *partitionWriter) unresolved(above int64) bool {
	return p.doubt != nil || p.spent.why != nil || !p.tail.isEmpty() && p.tail.highest > above
}

func (p *partitionWriter) newBatch(records []*outgoing) *batch {
	b := &batch{partition: p.id, producer: p.producer, sequence: p.sequence, records: records}
	if !p.fenced && p.producer != anonymous {
		b.notBefore = p.end
	}
	return b
}

// answered applies any answer but a refusal of the records. It returns nil if they are stored.
func (p *partitionWriter) answered(b *batch, answer *sarama.ProduceResponseBlock) (err error) {
	switch {
	case answer == nil:
		err = errors.New("the broker's answer leaves it out")
		p.unanswered(b, err)
	case answer.Err == sarama.ErrNoError && answer.Offset >= 0 && answer.Offset < b.notBefore:
		err = errIdentityReused
		p.giveUp(err, true)
	case answer.Err == sarama.ErrNoError:
		if p.doubt, p.fenced = nil, true; b.producer != anonymous {
			p.rejections = 0
		}
		if !p.alwaysFollows {
			p.follows = nil
		}
		p.sequence = (p.sequence + int32(len(b.records))) & math.MaxInt32
		p.scanned = max(answer.Offset, 0) + int64(len(b.records))
	case b.producer != anonymous && rejectsProducer(answer.Err):
		err = answer.Err
		p.rejections++
		p.giveUp(err, !p.fenced || answer.Err == sarama.ErrInvalidProducerEpoch || answer.Err == sarama.ErrProducerFenced)
	default:
		err = kafkaclient.Explain(answer.Err)
		p.unanswered(b, err)
	}
	return err
}

func rejectsProducer(code sarama.KError) bool {
	switch code {
	case sarama.ErrInvalidProducerEpoch, sarama.ErrProducerFenced, sarama.ErrInvalidProducerIDMapping, sarama.ErrUnknownProducerID,
		sarama.ErrOutOfOrderSequenceNumber, sarama.ErrDuplicateSequenceNumber, sarama.ErrInvalidTxnState,
		sarama.ErrClusterAuthorizationFailed, sarama.ErrUnsupportedForMessageFormat:
		return true
	}
	return false
}

// unanswered notes a batch that met an error, and that the log may hold all the same.
func (p *partitionWriter) unanswered(b *batch, err error) {
	network, isNetwork := errors.AsType[*net.OpError](err)
	notStored := isNetwork && network.Op == "dial" ||
		errors.Is(err, sarama.ErrNotEnoughReplicas) || errors.Is(err, sarama.ErrTopicAuthorizationFailed)
	switch {
	case p.doubt != nil:
	case notStored && !p.fenced && p.tail.declined:
		p.tail, p.scanned = tail{}, p.reported // it may be trusted once the replicas are back
	case notStored:
	case b.producer == anonymous:
		p.fenced = false // only the tail can tell
	default:
		p.doubt = b.clone()
	}
}

// found notes records that this term has stored from an offset on, in an earlier call.
func (p *partitionWriter) found(records []*outgoing, offset int64) {
	for i, o := range records {
		p.tail.add(&o.wire, offset+int64(i), true)
	}
}

// skipStored acks those of the records that are in the tail, and returns the others.
func (p *partitionWriter) skipStored(records []*outgoing, replicated bool) []*outgoing {
	if p.tail.isEmpty() {
		p.tail = tail{}
		return records
	}
	rest, passed := records[:0], false
	for _, o := range records {
		offset, stored, beyond := p.tail.take(&o.wire, replicated)
		if passed = passed || beyond; stored {
			o.Acked, o.Partition, o.Offset = true, p.id, offset
		} else {
			rest = append(rest, o)
		}
	}
	if passed { // events come in order, so what is left had been moved already
		p.tail = tail{declined: p.tail.declined}
	}
	return rest
}

// progress is the offset from which a successor must read the tail.
func (p *partitionWriter) progress() int64 {
	if p.tail.isEmpty() && (p.fenced || !p.tail.declined) {
		p.reported = p.scanned
	}
	return p.reported
}
