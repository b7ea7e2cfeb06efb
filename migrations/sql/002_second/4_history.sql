-- History under a user's own publication. Logical replication copies no DDL, and a row
-- of a table that the subscriber lacks stops the whole subscription. So while history
-- is published no table of it is made or dropped, and a day with no partition of its
-- own goes to the default one, outbox_history_rest.

-- Set once a day has lost rows while its table stays. Its archive is final from then on.
ALTER TABLE {schema}.history_days ADD emptied boolean NOT NULL DEFAULT false;

CREATE FUNCTION {schema}.history_is_published() RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
  RETURN EXISTS (SELECT FROM pg_publication_tables
    WHERE schemaname = btrim('{schema}', '"') AND starts_with(tablename, 'outbox_history'));
END $$;

-- Makes the missing partitions from today to a week ahead, and counts them.
-- ATTACH, unlike PARTITION OF, blocks no insert into another day's partition.
CREATE OR REPLACE FUNCTION {schema}.extend_history() RETURNS integer
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '1s' SET timezone = 'UTC' SET datestyle = 'ISO'
AS $$
DECLARE
  day  date;
  name text;
  made integer := 0;
BEGIN
  IF to_regclass('{schema}.outbox_history_rest') IS NULL THEN
    LOCK TABLE ONLY {schema}.outbox_history IN SHARE UPDATE EXCLUSIVE MODE;
    IF to_regclass('{schema}.outbox_history_rest') IS NULL THEN
      -- Its rows expire by DELETE. With no key, a subscriber would scan the table for each.
      CREATE TABLE {schema}.outbox_history_rest (
        LIKE {schema}.outbox_history INCLUDING ALL EXCLUDING INDEXES, PRIMARY KEY (finished_at, seq));
      ALTER TABLE {schema}.outbox_history ATTACH PARTITION {schema}.outbox_history_rest DEFAULT;
    END IF;
  END IF;

  FOR ahead IN 0..7 LOOP
    day := current_date + ahead;
    name := '{schema}.outbox_history_' || to_char(day, 'YYYYMMDD');
    CONTINUE WHEN to_regclass(name) IS NOT NULL;
    -- ATTACH reads the whole default partition, and the forwarder would wait for that.
    EXIT WHEN {schema}.history_is_published() OR pg_relation_size('{schema}.outbox_history_rest') > 128 * 2 ^ 20;
    LOCK TABLE ONLY {schema}.outbox_history IN SHARE UPDATE EXCLUSIVE MODE;
    CONTINUE WHEN to_regclass(name) IS NOT NULL
      OR EXISTS (SELECT FROM {schema}.outbox_history_rest WHERE finished_at >= day AND finished_at < day + 1);
    BEGIN
      SET LOCAL lock_timeout = '100ms';
      LOCK TABLE {schema}.outbox_history_rest;
    EXCEPTION WHEN lock_not_available THEN
      EXIT; -- someone reads history, and there are days to spare
    END;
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

-- Lists the days that drop_history has something to remove of.
CREATE FUNCTION {schema}.kept_days() RETURNS SETOF date
LANGUAGE plpgsql STABLE SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET timezone = 'UTC'
AS $$
DECLARE
  published boolean := {schema}.history_is_published();
  day       date := '-infinity';
BEGIN
  RETURN QUERY
    SELECT to_date(right(c.relname, 8), 'YYYYMMDD') FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
    WHERE inhparent = '{schema}.outbox_history'::regclass AND c.relname ~ '^outbox_history_[0-9]{8}$'
      AND (NOT published OR pg_relation_size(c.oid) > 0);
  WHILE to_regclass('{schema}.outbox_history_rest') IS NOT NULL LOOP
    day := (SELECT min(finished_at) FROM {schema}.outbox_history_rest WHERE finished_at >= day + 1);
    EXIT WHEN day IS NULL;
    RETURN NEXT day;
  END LOOP;
END $$;

-- Removes a past day: its partition if it has one, or else 10,000 of its rows. It
-- raises lock_not_available while history is in use, and
-- object_not_in_prerequisite_state while the day lacks a current archive.
CREATE OR REPLACE FUNCTION {schema}.drop_history(expired date) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET lock_timeout = '3s' SET timezone = 'UTC'
AS $$
DECLARE
  history regclass := '{schema}.outbox_history';
  part    regclass := (SELECT inhrelid FROM pg_inherits
    WHERE inhparent = history AND inhrelid = to_regclass('{schema}.outbox_history_' || to_char(expired, 'YYYYMMDD')));
BEGIN
  IF (expired < current_date) IS NOT TRUE THEN
    RAISE invalid_parameter_value USING MESSAGE = format('tailrace: %L is not a past day', expired);
  END IF;

  IF part IS NOT NULL THEN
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
  ELSIF NOT EXISTS (SELECT FROM {schema}.outbox_history WHERE finished_at >= expired AND finished_at < expired + 1) THEN
    RETURN;
  END IF;

  -- The row lock waits for an erase, so this sees every one that touched the day.
  IF (SELECT archiving FROM {schema}.housekeeping) AND NOT EXISTS (
    SELECT FROM {schema}.history_days WHERE day = expired AND (emptied OR archived_revision = revision) FOR UPDATE)
  THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = format('tailrace: %s has no current archive', expired);
  END IF;

  DELETE FROM {schema}.history_days WHERE day = expired AND archive_begun_at IS NULL;
  IF part IS NOT NULL AND NOT {schema}.history_is_published() THEN
    EXECUTE format('DROP TABLE %s', part);
    RETURN;
  END IF;
  UPDATE {schema}.history_days SET emptied = true WHERE day = expired AND NOT emptied;
  IF part IS NOT NULL THEN
    EXECUTE format('TRUNCATE %s', part);
  ELSE
    DELETE FROM {schema}.outbox_history_rest WHERE ctid = ANY (ARRAY (
      SELECT ctid FROM {schema}.outbox_history_rest WHERE finished_at >= expired AND finished_at < expired + 1
      ORDER BY finished_at LIMIT 10000));
  END IF;
END $$;

REVOKE ALL ON FUNCTION {schema}.history_is_published, {schema}.kept_days FROM PUBLIC;
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION kept_days', 'EXECUTE', 'drop_history');
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION kept_days', 'SELECT', 'audit');
