-- Order for a transaction that publishes first, and then waits for its aggregate's row.
-- Whoever held that row has committed by then, and may have taken a higher number.

-- Whether a visible row was written by this transaction, in a savepoint or not. The
-- time keeps out rows so old that their xmin has wrapped around.
CREATE FUNCTION {schema}.is_own_row(row_xmin xid, created_at timestamptz) RETURNS boolean
LANGUAGE plpgsql
AS $$
DECLARE
  own   bigint := pg_current_xact_id()::text::bigint;
  ahead bigint := (row_xmin::text::bigint - own) & 4294967295;
BEGIN
  RETURN CASE WHEN created_at < now() OR ahead >= 2147483648 THEN false
    ELSE ahead = 0 OR pg_xact_status((own + ahead)::text::xid8) = 'in progress' END;
END $$;

-- Call it just before the commit, with the count of events that the transaction has
-- published. Where another has since committed an event of one of their keys, the
-- key's events take new numbers, in their order. It waits for nobody.
CREATE FUNCTION {schema}.reorder_events(published integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET jit = off SET enable_seqscan = off SET enable_bitmapscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  last_own  bigint := currval('{schema}.outbox_seq');
  first_own bigint := last_own;
  own_xid   xid := pg_current_xact_id()::xid; -- which spares most rows the call
  late      bigint;
  renewed   bigint;
BEGIN
  -- At a higher level the write to the row has failed instead, and a read here could fail others.
  IF current_setting('transaction_isolation') NOT LIKE 'read %' THEN
    RETURN;
  END IF;
  IF published > 1 THEN
    SELECT min(seq) INTO first_own FROM (
      SELECT seq FROM {schema}.outbox_events WHERE seq <= last_own AND (xmin = own_xid OR {schema}.is_own_row(xmin, created_at))
        AND adopted_row IS NULL -- the caller has not counted what an adopted table's trigger stored
      ORDER BY seq DESC LIMIT published) own;
  END IF;
  FOR late IN
    SELECT unnest(array_agg(seq ORDER BY seq) FILTER (WHERE own)) FROM (
      SELECT seq, topic, aggregate_id, seq <= last_own AND (xmin = own_xid OR {schema}.is_own_row(xmin, created_at)) AS own
      FROM {schema}.outbox_events WHERE seq >= first_own AND aggregate_id IS NOT NULL OFFSET 0) later
    GROUP BY topic, aggregate_id HAVING min(seq) FILTER (WHERE own) < max(seq) FILTER (WHERE NOT own)
  LOOP
    -- Resend and trace go by the time.
    UPDATE {schema}.outbox_events SET seq = DEFAULT, created_at = DEFAULT WHERE seq = late RETURNING seq INTO renewed;
    -- An adopted row's event can be FAILED from the start.
    UPDATE {schema}.outbox_failures SET seq = renewed WHERE seq = late;
  END LOOP;
END $$;

REVOKE ALL ON FUNCTION {schema}.is_own_row, {schema}.reorder_events FROM PUBLIC;
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION reorder_events', 'EXECUTE', 'publish');
