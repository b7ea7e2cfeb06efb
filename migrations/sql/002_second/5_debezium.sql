-- Telling Debezium's slot from one that was made again under its name.
--
-- PostgreSQL gives a slot no identity. But a new one starts at the end of the log, none can
-- be dropped while it is read, and the count of transactions read from one starts at zero.
-- So the slot is the one that was last seen if it starts before that moment's end of the log,
-- still has that moment's reader, or has been read further than its connector last noted.
-- Only the count speaks for a slot whose connector moved its start, and then left. A low count
-- does not, since a look at a new slot could reach it. Enabling takes a slot past that.
ALTER TABLE {schema}.debezium ADD seen_slot text, ADD seen_lsn pg_lsn, ADD seen_pid integer, ADD seen_reads bigint;

-- The count as it is now. A crash zeroes it.
CREATE FUNCTION {schema}.slot_reads(slot text) RETURNS bigint
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
  IF current_setting('server_version_num')::integer < 150000 THEN
    PERFORM pg_sleep(0.5); -- the age that the statistics collector lets its figures reach
  END IF;
  PERFORM pg_stat_clear_snapshot();
  RETURN (SELECT total_txns FROM pg_stat_replication_slots WHERE slot_name = slot);
END $$;

-- It runs as whoever reads the view, and tells what any role can see.
GRANT EXECUTE ON FUNCTION {schema}.slot_reads TO PUBLIC;

CREATE OR REPLACE VIEW {schema}.debezium_slot AS
SELECT d.slot, d.lost, coalesce(s.active, false) AS active, s.confirmed_flush_lsn, s.restart_lsn,
       CASE WHEN d.lost OR coalesce(s.wal_status = 'lost', true) THEN false
            WHEN NOT EXISTS (SELECT FROM {schema}.debezium_publication WHERE revision = d.publication) THEN false
            WHEN d.seen_slot IS DISTINCT FROM d.slot OR s.restart_lsn < d.seen_lsn OR s.active_pid = d.seen_pid THEN true
            WHEN d.seen_reads >= 100 THEN ({schema}.slot_reads(d.slot) > d.seen_reads) IS TRUE
            ELSE false
       END AS whole,
       s.active_pid
FROM {schema}.debezium d LEFT JOIN pg_replication_slots s ON s.slot_name = d.slot AND s.database = current_database();

-- Records that the slot is still the same. It waits for nobody who is doing so too.
CREATE FUNCTION {schema}.note_slot(by_connector boolean) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
DECLARE
  noted {schema}.debezium;
BEGIN
  SELECT * INTO noted FROM {schema}.debezium FOR UPDATE SKIP LOCKED;
  IF NOT FOUND THEN
    RETURN;
  END IF;
  -- Both come before the look, or a slot made in between would pass.
  IF by_connector THEN
    noted.seen_reads := (SELECT total_txns FROM pg_stat_replication_slots WHERE slot_name = noted.slot);
  END IF;
  noted.seen_lsn := pg_current_wal_insert_lsn();
  UPDATE {schema}.debezium SET seen_slot = s.slot, seen_lsn = noted.seen_lsn, seen_pid = s.active_pid, seen_reads = noted.seen_reads
  FROM {schema}.debezium_slot s WHERE s.whole;
END $$;

-- The connector calls this as it connects, and with a null at each heartbeat. Left to
-- itself it would make a slot where there is none, and pass over the events that were waiting.
CREATE OR REPLACE FUNCTION {schema}.admit_connector(connector_slot text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET jit = off
AS $$
BEGIN
  IF connector_slot IS NOT NULL AND NOT EXISTS (SELECT FROM {schema}.debezium_slot WHERE slot = connector_slot AND whole) THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = format(
      'tailrace: Debezium is not enabled on slot %s: run "tailrace debezium enable", then start the connector', connector_slot);
  END IF;
  PERFORM {schema}.note_slot(by_connector => true);
END $$;

-- Each renewal of the lease notes it too, for a connector whose heartbeat does not.
CREATE FUNCTION {schema}.note_slot_on_renewal() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
  PERFORM {schema}.note_slot(by_connector => false);
  RETURN NULL;
END $$;

CREATE TRIGGER note_slot AFTER UPDATE OF expires_at ON {schema}.lease
FOR EACH ROW EXECUTE FUNCTION {schema}.note_slot_on_renewal();

SELECT {schema}.note_slot(by_connector => true);

-- Kafka Connect keeps a deleted connector's offsets, and one that lies ahead of the log
-- makes the next connector of that name skip events.
CREATE TABLE {schema}.debezium_past_slots (
  slot     text PRIMARY KEY,
  -- No offset lies beyond it. Null for a slot that was lost, of which that is not known.
  ended_at pg_lsn
);

COMMENT ON TABLE {schema}.debezium_past_slots IS 'Private to Tailrace: the slots that Debezium was once enabled on.';

REVOKE ALL ON FUNCTION {schema}.note_slot, {schema}.note_slot_on_renewal FROM PUBLIC;
