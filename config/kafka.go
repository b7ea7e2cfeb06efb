package config

import "time"

// Kafka is how to reach the cluster.
type Kafka struct {
	// Brokers are bootstrap addresses, each host:port.
	Brokers []string
	// Compression is applied to record batches.
	Compression Compression
	// Timeout bounds each connection attempt and request.
	Timeout time.Duration
	// SessionTimeout is how long a dead consumer keeps its partitions.
	SessionTimeout time.Duration
	// MetadataRefresh is how often new partitions are looked for.
	MetadataRefresh time.Duration

	TLS  KafkaTLS
	SASL KafkaSASL
}

// Compression is a codec for record batches.
type Compression string

// The codecs. Every common client reads gzip; some need a library for the last three.
const (
	CompressionNone   Compression = "none"
	CompressionGzip   Compression = "gzip"
	CompressionSnappy Compression = "snappy"
	CompressionLZ4    Compression = "lz4"
	CompressionZstd   Compression = "zstd"
)

func (k *Kafka) settings() []Setting {
	return append([]Setting{
		addresses("KAFKA_BROKERS", "Kafka.Brokers", &k.Brokers, "Kafka bootstrap addresses, as host:port,host:port"),
		choice("KAFKA_COMPRESSION", "Kafka.Compression", &k.Compression,
			[]Compression{CompressionNone, CompressionGzip, CompressionSnappy, CompressionLZ4, CompressionZstd}, "compression of record batches"),
		duration("KAFKA_TIMEOUT", "Kafka.Timeout", &k.Timeout, 10*time.Second, 100*time.Millisecond,
			"deadline of each connection attempt and request"),
		duration("KAFKA_SESSION_TIMEOUT", "Kafka.SessionTimeout", &k.SessionTimeout, 10*time.Second, 100*time.Millisecond,
			"how long a dead consumer keeps its partitions; brokers accept 6s and up by default"),
		duration("KAFKA_METADATA_REFRESH", "Kafka.MetadataRefresh", &k.MetadataRefresh, 15*time.Second, 10*time.Millisecond,
			"how often new partitions are looked for"),
	}, k.securitySettings()...)
}
