-- How far back each handler's inbox rows go. Of an event that was published before
-- this time, a handler cannot tell whether it has applied it.
CREATE TABLE {schema}.inbox_horizons (
  handler_id    integer PRIMARY KEY,
  expired_until timestamptz NOT NULL
);

-- Schema 1 kept no record, so all before the oldest row may have expired.
INSERT INTO {schema}.inbox_horizons
SELECT h.id, oldest FROM {schema}.handlers h,
  coalesce((SELECT min(resolved_at) FROM {schema}.inbox -- cleanup may have gone on until the lock
    WHERE resolved_at >= current_setting('tailrace.inbox_from')::timestamptz AND due_at IS NULL), now()) AS oldest
WHERE h.registered_at < oldest;

-- A trigger also sees the first release's cleanup. The margin is for a publisher whose
-- clock is ahead of this database's.
CREATE FUNCTION {schema}.move_inbox_horizons() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
  INSERT INTO {schema}.inbox_horizons AS h
  SELECT handler_id, least(max(resolved_at) + interval '5 minutes', now()) FROM expired
  WHERE resolved_at IS NOT NULL GROUP BY handler_id ORDER BY handler_id
  ON CONFLICT (handler_id) DO UPDATE SET expired_until = greatest(h.expired_until, excluded.expired_until);
  RETURN NULL;
END $$;

-- A rebuild deletes a row only to apply its message again at once.
CREATE TRIGGER move_horizons AFTER DELETE ON {schema}.inbox REFERENCING OLD TABLE AS expired
FOR EACH STATEMENT WHEN (current_setting('tailrace.rebuilding', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION {schema}.move_inbox_horizons();

COMMENT ON TABLE {schema}.inbox_horizons IS 'Private to Tailrace: how far back each handler remembers.';

REVOKE ALL ON FUNCTION {schema}.move_inbox_horizons FROM PUBLIC;
CALL {schema}.grant_to_holders('SELECT ON inbox_horizons', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('SELECT ON inbox_horizons', 'SELECT', 'audit');
