package main

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tailrace-go/tailrace/lab/servers"
)

// fakeKafkaGCPercent is high because kfake's heap is nearly all records: to
// collect it often would only take CPU from the contender.
const fakeKafkaGCPercent = 400

// startFakeKafka starts kfake in a new process. One that lived on would make each
// run pay for the records of the runs before.
func (t *trial) startFakeKafka(ctx context.Context, kind brokerKind) error {
	name := map[brokerKind]string{kafkaOfChoice: "kfake", stampingKafka: "kfake-stamping", distantKafka: "kfake-distant"}[kind]
	c, err := t.startChild(ctx, job{Program: name})
	if err != nil {
		return err
	}
	c.begin()
	if _, err := await(ctx, c.Process, c.marked("address")); err != nil {
		return err
	}
	address, err := os.ReadFile(filepath.Join(c.dir, "address"))
	t.cfg.Kafka.Brokers = []string{string(address)}
	return err
}

func (t *trial) startFaultyKafka() (err error) {
	if t.fakeKafka, err = servers.StartFakeKafka(kfake.NumBrokers(1)); err != nil {
		return err
	}
	t.cleanup(t.fakeKafka.Close)
	t.cfg.Kafka.Brokers = t.fakeKafka.ListenAddrs()
	return nil
}

// serveFakeKafka leaves a broker serving until the process ends.
func serveFakeKafka(adjust ...func(*kfake.Cluster)) func(context.Context, job) error {
	return func(_ context.Context, j job) error {
		debug.SetGCPercent(fakeKafkaGCPercent)
		cluster, err := servers.StartFakeKafka(kfake.NumBrokers(1))
		if err != nil {
			return err
		}
		for _, fn := range adjust {
			fn(cluster)
		}
		return j.mark("address", cluster.ListenAddrs()[0])
	}
}

func serveDistantFakeKafka(_ context.Context, j job) error {
	debug.SetGCPercent(fakeKafkaGCPercent)
	_, proxy, err := servers.StartProxiedFakeKafka()
	if err != nil {
		return err
	}
	proxy.Delay(oneWay)
	return j.mark("address", proxy.Addr())
}

// stampArrivals puts the broker's time in each record batch in place of the
// producer's. kfake accepts message.timestamp.type, but does not act on it.
func stampArrivals(cluster *kfake.Cluster) {
	// Places in a record batch. Its checksum covers all from the attributes on.
	const checksum, attributes, firstTime, latestTime = 17, 21, 27, 35
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		now := uint64(time.Now().UnixMilli())
		for _, topic := range request.(*kmsg.ProduceRequest).Topics {
			for _, partition := range topic.Partitions {
				batch := partition.Records
				binary.BigEndian.PutUint64(batch[firstTime:], now)
				binary.BigEndian.PutUint64(batch[latestTime:], now)
				binary.BigEndian.PutUint32(batch[checksum:], crc32.Checksum(batch[attributes:], castagnoli))
			}
		}
		return nil, nil, false
	})
}
