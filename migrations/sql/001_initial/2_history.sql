-- History: what has left the outbox, and how its days are made, archived and dropped.

-- Events that have left the outbox, a partition for each UTC day. Every index
-- here is paid for by the forwarder, once an event.
CREATE TABLE {schema}.outbox_history (
  seq              bigint NOT NULL,
  created_at       timestamptz NOT NULL,
  finished_at      timestamptz NOT NULL,
  broker_offset    bigint,
  broker_partition integer,
  discarded        boolean NOT NULL,
  id               text COLLATE "C" NOT NULL,
  topic            text COLLATE "C" NOT NULL,
  aggregate_type   text COLLATE "C",
  aggregate_id     text COLLATE "C",
  event_type       text COLLATE "C",
  source           text NOT NULL,
  content_type     text,
  correlation_id   text COLLATE "C",
  causation_id     text COLLATE "C",
  traceparent      text,
  headers          jsonb,
  payload          bytea,
  -- The payload was removed, so its null is no tombstone.
  erased           boolean NOT NULL DEFAULT false,
  error            text
) PARTITION BY RANGE (finished_at);

-- A large payload arrives as the outbox stored it. A second try at compressing one
-- that would not compress is most of the cost of its move.
ALTER TABLE {schema}.outbox_history ALTER payload SET STORAGE EXTERNAL;

CREATE INDEX outbox_history_id ON {schema}.outbox_history (id);
CREATE INDEX outbox_history_aggregate ON {schema}.outbox_history (aggregate_id) WHERE aggregate_id IS NOT NULL;
CREATE INDEX outbox_history_causation ON {schema}.outbox_history (causation_id) WHERE causation_id IS NOT NULL;

-- Makes the missing partitions from today to a week ahead, and counts them.
-- ATTACH, unlike PARTITION OF, takes no lock that blocks reads or inserts.
CREATE FUNCTION {schema}.extend_history() RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' SET timezone = 'UTC' SET datestyle = 'ISO'
AS $$
DECLARE
  day  date;
  name text;
  made integer := 0;
BEGIN
  FOR ahead IN 0..7 LOOP
    day := current_date + ahead;
    name := '{schema}.outbox_history_' || to_char(day, 'YYYYMMDD');
    CONTINUE WHEN to_regclass(name) IS NOT NULL;
    LOCK TABLE ONLY {schema}.outbox_history IN SHARE UPDATE EXCLUSIVE MODE;
    CONTINUE WHEN to_regclass(name) IS NOT NULL;
    EXECUTE format('CREATE TABLE %s (LIKE {schema}.outbox_history INCLUDING ALL EXCLUDING INDEXES)', name);
    -- Without it, anyone's publication FOR ALL TABLES would make an erase fail.
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', name);
    EXECUTE format('ALTER TABLE {schema}.outbox_history ATTACH PARTITION %s FOR VALUES FROM (%L) TO (%L)',
      name, day::timestamptz, (day + 1)::timestamptz);
    made := made + 1;
  END LOOP;
  RETURN made;
END $$;

SELECT {schema}.extend_history();

-- One row: who does housekeeping.
CREATE TABLE {schema}.housekeeping (
  only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  holder      text,
  expires_at  timestamptz,
  -- Set by any process that has an archive, so that one started without that
  -- setting cannot drop what the others would have kept.
  archiving   boolean NOT NULL DEFAULT false
);

INSERT INTO {schema}.housekeeping DEFAULT VALUES;

-- Days of history that were erased from or archived. An archived day's row
-- outlives its partition, so that an erase can say what it does not reach.
CREATE TABLE {schema}.history_days (
  day               date PRIMARY KEY,
  -- Grows in each transaction that erases from the day.
  revision          bigint NOT NULL DEFAULT 0,
  -- From this moment on, some of the day may be outside the database.
  archive_begun_at  timestamptz,
  -- The revision that a complete and durable archive holds.
  archived_revision bigint CHECK (archived_revision <= revision)
);

-- Drops the partition of a past day, if there is one. It raises
-- lock_not_available while history is in use, and
-- object_not_in_prerequisite_state while the day lacks a current archive.
CREATE FUNCTION {schema}.drop_history(expired date) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '3s' SET timezone = 'UTC'
AS $$
DECLARE
  history regclass := '{schema}.outbox_history';
  part    regclass := to_regclass('{schema}.outbox_history_' || to_char(expired, 'YYYYMMDD'));
BEGIN
  IF (expired < current_date) IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = format('tailrace: %L is not a past day', expired);
  END IF;
  IF NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = part AND inhparent = history) THEN
    RETURN;
  END IF;

  -- This lock stops no read or write, and the wait for it sends autovacuum away.
  EXECUTE format('LOCK TABLE %s IN SHARE UPDATE EXCLUSIVE MODE', part);

  -- The forwarder queues behind a request for the next lock. So do not ask while
  -- anyone reads history, and wait only about as long as a move takes.
  IF EXISTS (
    SELECT FROM pg_locks
    WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND pid IS DISTINCT FROM pg_backend_pid()
      AND (relation = part OR (relation = history AND mode <> 'RowExclusiveLock'))
  ) THEN
    RAISE lock_not_available USING MESSAGE = 'tailrace: history is in use';
  END IF;
  SET LOCAL lock_timeout = '100ms';
  EXECUTE format('LOCK TABLE ONLY %s, %s IN ACCESS EXCLUSIVE MODE', history, part);

  -- No erase is under way now, so this sees every one that touched the day.
  IF (SELECT archiving FROM {schema}.housekeeping)
    AND NOT EXISTS (SELECT FROM {schema}.history_days WHERE day = expired AND archived_revision = revision)
  THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = format('tailrace: %s has no current archive', expired);
  END IF;

  EXECUTE format('DROP TABLE %s', part);
  DELETE FROM {schema}.history_days WHERE day = expired AND archive_begun_at IS NULL;
END $$;

COMMENT ON TABLE {schema}.outbox_history IS 'Private to Tailrace: published and discarded events. Read the view events.';
COMMENT ON TABLE {schema}.housekeeping IS 'Private to Tailrace: who removes what has expired.';
COMMENT ON TABLE {schema}.history_days IS 'Private to Tailrace: erasures from history, and its archives.';

REVOKE ALL ON FUNCTION {schema}.extend_history, {schema}.drop_history FROM PUBLIC;
