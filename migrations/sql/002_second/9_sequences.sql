-- Logical replication copies no sequence. After a switch to the subscriber, new events
-- would take low numbers and overtake the unsent ones.

-- The highest number that had been handed out when the lease was last written.
ALTER TABLE {schema}.lease ADD last_seq bigint NOT NULL DEFAULT 0;

-- Puts a sequence that has gone back right, before a forwarder reads or while it does.
CREATE FUNCTION {schema}.repair_sequences() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '200ms' SET jit = off SET enable_seqscan = off
AS $$
DECLARE
  -- More than can have been handed out since the lease was written.
  margin  constant bigint := 100000000;
  issued  bigint := coalesce(pg_sequence_last_value('{schema}.outbox_seq'), 0);
  highest bigint := greatest(OLD.last_seq, (SELECT max(seq) FROM {schema}.outbox_events WHERE seq > issued));
  cut_at  timestamptz;
BEGIN
  -- Read again, since events may have been published meanwhile.
  SELECT last_value - (NOT is_called)::integer INTO NEW.last_seq FROM {schema}.outbox_seq;
  IF NEW.last_seq >= highest THEN
    RETURN NEW;
  END IF;

  BEGIN
    LOCK TABLE {schema}.outbox_events IN EXCLUSIVE MODE;
  EXCEPTION WHEN lock_not_available THEN
    RAISE lock_not_available USING MESSAGE =
      'tailrace: outbox_seq has gone back, and cannot be put right until the open transactions that have published end';
  END;
  SELECT last_value INTO issued FROM {schema}.outbox_seq;
  SELECT coalesce(max(created_at), '-infinity') INTO cut_at FROM {schema}.outbox_events WHERE seq > issued;
  -- Those that were published since it went back take numbers after all the others.
  WITH renumbered AS (
    UPDATE {schema}.outbox_events SET seq = seq + highest + margin WHERE seq <= issued AND created_at > cut_at RETURNING seq)
  UPDATE {schema}.outbox_failures f SET seq = r.seq FROM renumbered r WHERE f.seq = r.seq - highest - margin;
  NEW.last_seq := setval('{schema}.outbox_seq', issued + highest + margin);
  NEW.rewinds := NEW.rewinds + 1;

  -- Whatever missed that sequence has missed these.
  PERFORM setval('{schema}.inbox_seq', max(seq) + margin) FROM {schema}.inbox WHERE resolved_at IS NULL
    HAVING max(seq) > (SELECT last_value FROM {schema}.inbox_seq);
  PERFORM setval('{schema}.audit_id_seq', max(id)) FROM {schema}.audit
    HAVING max(id) >= (SELECT last_value FROM {schema}.audit_id_seq);
  RETURN NEW;
END $$;

REVOKE ALL ON FUNCTION {schema}.repair_sequences FROM PUBLIC;

CREATE TRIGGER repair_sequences BEFORE UPDATE OF expires_at ON {schema}.lease
FOR EACH ROW EXECUTE FUNCTION {schema}.repair_sequences();

-- Cut-over scripts find a sequence by the column that owns it.
ALTER SEQUENCE {schema}.inbox_seq OWNED BY {schema}.inbox.seq;
ALTER SEQUENCE {schema}.outbox_seq OWNED BY {schema}.outbox_events.seq;
