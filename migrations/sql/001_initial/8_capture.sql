-- Reading the outbox from the database's log: the sources cdc and debezium.

-- Has a row while Debezium is enabled. The row vouches that every event in the
-- outbox was committed after the slot began, and so is in the slot's stream.
CREATE TABLE {schema}.debezium (
  only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  slot        text NOT NULL,
  -- The publication's revision from before the slot began.
  publication text NOT NULL,
  -- The stream has been seen broken. A new slot of that name does not mend it.
  lost        boolean NOT NULL DEFAULT false
);

-- Has a row while Debezium's publication carries the outbox's inserts. A change
-- that is undone still leaves a gap in the stream, so the revision never comes
-- back: adding the table gives a new oid, and altering the publication a new xmin.
CREATE VIEW {schema}.debezium_publication AS
SELECT format('%s/%s', r.oid, p.xmin) AS revision
FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
WHERE p.pubname = ('debezium_' || btrim('{schema}', '"'))::name AND p.pubinsert
  AND r.prrelid = '{schema}.outbox_events'::regclass;

CREATE VIEW {schema}.debezium_slot AS
SELECT d.slot, d.lost, coalesce(s.active, false) AS active, s.confirmed_flush_lsn, s.restart_lsn,
       NOT d.lost AND coalesce(s.wal_status <> 'lost', false)
         AND EXISTS (SELECT FROM {schema}.debezium_publication WHERE revision = d.publication) AS whole
FROM {schema}.debezium d LEFT JOIN pg_replication_slots s ON s.slot_name = d.slot AND s.database = current_database();

-- Makes the publication of each source, where it is missing or has lost the
-- table. They publish inserts alone, so they ask nothing of a delete or an
-- update, and they cost nothing while no slot reads them. A publication belongs
-- to the database, so a dump of this schema alone leaves them out.
CREATE FUNCTION {schema}.create_publications() RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET client_min_messages = error -- a low wal_level is no concern of those who poll
AS $$
DECLARE
  prefix  text := (SELECT nspname FROM pg_namespace WHERE oid = '{schema}'::regnamespace);
  source  text;
  pub     name;
  columns text;
BEGIN
  FOREACH source IN ARRAY ARRAY['cdc', 'debezium'] LOOP
    pub := source || '_' || prefix;
    CONTINUE WHEN EXISTS (SELECT FROM pg_publication p JOIN pg_publication_rel r ON r.prpubid = p.oid
      WHERE p.pubname = pub AND p.pubinsert AND r.prrelid = '{schema}.outbox_events'::regclass);
    -- cdc needs only to hear of a commit. Column lists came with PostgreSQL 15.
    columns := CASE WHEN source = 'cdc' AND current_setting('server_version_num')::integer >= 150000 THEN '(seq)' END;
    IF EXISTS (SELECT FROM pg_publication WHERE pubname = pub) THEN
      -- Schemas whose long names begin alike share it, and must keep their revisions.
      IF (SELECT NOT pubinsert OR pubupdate OR pubdelete OR pubtruncate FROM pg_publication WHERE pubname = pub) THEN
        EXECUTE format('ALTER PUBLICATION %I SET (publish = ''insert'')', pub);
      END IF;
      IF NOT EXISTS (SELECT FROM pg_publication_tables WHERE pubname = pub AND schemaname = prefix AND tablename = 'outbox_events') THEN
        EXECUTE format('ALTER PUBLICATION %I ADD TABLE {schema}.outbox_events %s', pub, columns);
      END IF;
    ELSE
      EXECUTE format('CREATE PUBLICATION %I FOR TABLE {schema}.outbox_events %s WITH (publish = ''insert'')', pub, columns);
    END IF;
  END LOOP;
END $$;

-- The connector calls this as it connects. Left to itself it would make a slot
-- where there is none, and pass over the events that were waiting.
CREATE FUNCTION {schema}.admit_connector(connector_slot text) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
  IF NOT EXISTS (SELECT FROM {schema}.debezium_slot WHERE slot = connector_slot AND whole) THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE = format(
      'tailrace: Debezium is not enabled on slot %s: run "tailrace debezium enable", then start the connector', connector_slot);
  END IF;
END $$;

-- Polling needs no publication, so a role or a server that can make none still
-- migrates. The source that misses one says how to make it.
DO $do$ BEGIN
  PERFORM {schema}.create_publications();
EXCEPTION WHEN insufficient_privilege OR feature_not_supported THEN
  NULL;
END $do$;

COMMENT ON TABLE {schema}.debezium IS 'Private to Tailrace: the slot that Debezium is enabled on.';

REVOKE ALL ON FUNCTION {schema}.create_publications, {schema}.admit_connector FROM PUBLIC;
