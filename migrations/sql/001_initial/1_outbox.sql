-- The outbox: unsent events, and those of them that have failed.

-- A message with a character that the encoding lacks could never be parked, and
-- would stop its partition. SQL_ASCII stores any text as it comes.
DO $do$ BEGIN
  IF current_setting('server_encoding') NOT IN ('UTF8', 'SQL_ASCII') THEN
    RAISE feature_not_supported USING MESSAGE = format(
      'tailrace: database %s has the encoding %s, which cannot hold every message: use one made with ENCODING UTF8',
      current_database(), current_setting('server_encoding'));
  END IF;
END $do$;

-- A cache would hand out numbers against the order of the calls. No column owns
-- the sequence, so no TRUNCATE can restart it.
CREATE SEQUENCE {schema}.outbox_seq CACHE 1;

-- Every business transaction pays for each index and constraint here. So it has one
-- index and no CHECK: the publishers check an event before they store it.
CREATE TABLE {schema}.outbox_events (
  -- A writer takes its transaction id before its number. The forwarder relies
  -- on that to tell when a gap in the numbers can no longer fill.
  seq            bigint PRIMARY KEY
                 DEFAULT CASE WHEN pg_current_xact_id() IS NOT NULL THEN nextval('{schema}.outbox_seq') END,
  created_at     timestamptz NOT NULL DEFAULT clock_timestamp(),
  id             text COLLATE "C" NOT NULL,
  topic          text COLLATE "C" NOT NULL,
  aggregate_type text COLLATE "C",
  aggregate_id   text COLLATE "C",
  event_type     text COLLATE "C",
  source         text NOT NULL,
  content_type   text,
  correlation_id text COLLATE "C",
  causation_id   text COLLATE "C",
  traceparent    text,
  -- Name to text. A header that is not text is stored as [name, value] in base64.
  headers        jsonb,
  payload        bytea,
  -- How often the broker has refused it. It outlasts a replay.
  attempts       integer
) WITH (
  -- Every row dies young, so vacuum by count and without pauses. Truncation
  -- would take a lock that writers wait for.
  autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 50000,
  autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false
);

-- The name of this outbox, for a service that has none of its own. The random part
-- keeps two databases of one name from sharing consumer groups. It is written out
-- as a constant, so it survives a dump and costs a writer nothing.
DO $do$
DECLARE
  name text := regexp_replace(current_database(), '[^A-Za-z0-9_-]', '_', 'g') || '-' || left(gen_random_uuid()::text, 8);
BEGIN
  EXECUTE format('ALTER TABLE {schema}.outbox_events ALTER source SET DEFAULT %L', name);
  EXECUTE format('CREATE FUNCTION {schema}.default_service() RETURNS text LANGUAGE sql IMMUTABLE RETURN %L', name);
END $do$;

-- The events whose refusal by the broker stands. Later events of their keys wait.
-- Every writer would pay for an index on outbox_events, even a partial one, and
-- every move for a foreign key.
CREATE TABLE {schema}.outbox_failures (
  seq          bigint PRIMARY KEY,
  failed_at    timestamptz NOT NULL DEFAULT now(),
  topic        text COLLATE "C" NOT NULL,
  aggregate_id text COLLATE "C",
  error        text NOT NULL
);

CREATE INDEX outbox_failures_key ON {schema}.outbox_failures (topic, aggregate_id);

COMMENT ON TABLE {schema}.outbox_events IS 'Private to Tailrace: unsent events. Read the view events.';
COMMENT ON TABLE {schema}.outbox_failures IS 'Private to Tailrace: which unsent events the broker has refused.';
