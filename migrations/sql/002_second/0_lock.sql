-- Writers queue behind a request for an exclusive lock. So wait out whatever could keep
-- that request waiting, in ways that block nobody, and only then make it.

-- Autovacuum gives way only to a request that has waited for deadlock_timeout.
SET LOCAL lock_timeout = '5s';
LOCK TABLE {schema}.inbox, {schema}.lease, {schema}.debezium, {schema}.history_days, {schema}.handlers,
  {schema}.outbox_events, ONLY {schema}.outbox_history IN SHARE UPDATE EXCLUSIVE MODE;

-- Lets the transactions end that use those tables now. One that does not, such as a
-- dump, fails the migration before it has held anyone up.
DO $do$
DECLARE
  deadline timestamptz := clock_timestamp() + interval '5 seconds';
  users    text[];
  one_pid  integer;
BEGIN
  LOOP
    SELECT array_agg(virtualtransaction), min(pid) INTO users, one_pid FROM pg_catalog.pg_locks
    WHERE granted AND pid IS DISTINCT FROM pg_backend_pid() AND (users IS NULL OR virtualtransaction = ANY (users))
      AND (database, relation) IN (SELECT database, relation FROM pg_catalog.pg_locks
        WHERE pid = pg_backend_pid() AND mode = 'ShareUpdateExclusiveLock');
    EXIT WHEN users IS NULL;
    IF clock_timestamp() > deadline THEN
      RAISE lock_not_available USING MESSAGE = format('tailrace: the migration has waited 5 seconds for %s',
        coalesce('the transaction of process ' || one_pid, 'a prepared transaction'));
    END IF;
    PERFORM pg_sleep(0.01);
  END LOOP;
END $do$;

-- Handlers may be slow and never all idle, so this lock keeps the long timeout. It comes
-- first, as in their transactions, and neither publishers nor the forwarder wait for it.
LOCK TABLE {schema}.inbox;
SET LOCAL lock_timeout = '500ms';
LOCK TABLE {schema}.lease, {schema}.debezium, {schema}.history_days, {schema}.handlers;
