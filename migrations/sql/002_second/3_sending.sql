-- What one forwarder's term leaves for the next, so that it repeats and reorders nothing.

-- The producer id that forwarders use on each Kafka cluster. Each term takes a
-- higher epoch, which makes the brokers refuse the terms before it.
CREATE TABLE {schema}.producers (
  cluster     text COLLATE "C" PRIMARY KEY,
  producer_id bigint NOT NULL,
  epoch       integer NOT NULL
);

-- Each Kafka topic that has been sent to.
CREATE TABLE {schema}.topics (
  topic         text COLLATE "C" PRIMARY KEY,
  -- Kafka's id. A topic that is created again has another, which voids the row.
  topic_id      text NOT NULL,
  -- How many partitions the keys are spread over.
  partitions    integer NOT NULL,
  -- Where the partitions ended when that number last rose, as the header tailrace_follows gives it.
  boundary      text NOT NULL DEFAULT '',
  -- The topic was compacted then, so every record names the boundary.
  compacted     boolean NOT NULL DEFAULT false,
  -- For each partition, the offset below which every event has left the outbox.
  moved_offsets bigint[] NOT NULL DEFAULT '{}',
  -- Set while Kafka has more partitions than are in use, with what the switch waits for.
  grown_to      integer,
  grown_at      timestamptz,
  waiting_for   text,
  -- An operator has told the forwarder to stop waiting.
  forced        boolean NOT NULL DEFAULT false
) WITH (fillfactor = 50);

COMMENT ON TABLE {schema}.producers IS 'Private to Tailrace: the forwarders'' producer id.';
COMMENT ON TABLE {schema}.topics IS 'Private to Tailrace: where keys are placed, and how far history has come.';

CALL {schema}.grant_to_holders('SELECT, INSERT, UPDATE ON producers, topics', 'INSERT', 'outbox_failures');
CALL {schema}.grant_to_holders('SELECT ON topics', 'SELECT', 'lease');
CALL {schema}.grant_to_holders('UPDATE (forced) ON topics', 'INSERT', 'audit');
