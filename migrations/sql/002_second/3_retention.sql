-- The retention settings that processes have asked for. Of each setting the highest
-- value holds, and with no row its default does.
CREATE TABLE {schema}.retention (
  setting  text NOT NULL CHECK (setting IN ('history', 'inbox', 'omit_payloads')),
  -- Seconds, or 1 to omit payloads and 0 to keep them.
  value    bigint NOT NULL CHECK (value >= 0),
  -- When a process last asked for it. Null for a guess, which any request replaces.
  asked_at timestamptz,
  PRIMARY KEY (setting, value)
);

-- Schema 1 stored no retention, and the first process to start may not be the one that
-- has the setting. Rows older than the default show that there is one. So keep them,
-- with a week to spare for the deploy.
INSERT INTO {schema}.retention (setting, value)
SELECT setting, (ceil(date_part('epoch', now() - oldest) / 86400) + 7) * 86400
FROM (VALUES
  ('history', interval '8 days 1 hour', (
    SELECT to_date(min(right(c.relname, 8)), 'YYYYMMDD')::timestamp AT TIME ZONE 'UTC'
    FROM pg_catalog.pg_inherits i JOIN pg_catalog.pg_class c ON c.oid = i.inhrelid
    WHERE i.inhparent = '{schema}.outbox_history'::regclass AND c.relname ~ '_[0-9]{8}$' AND pg_relation_size(c.oid) > 0)),
  ('inbox', interval '14 days 1 hour', current_setting('tailrace.inbox_from')::timestamptz)
) AS kept (setting, usual, oldest)
WHERE oldest < now() - usual;

COMMENT ON TABLE {schema}.retention IS 'Private to Tailrace: how long history and the inbox are kept.';

CALL {schema}.grant_to_holders('SELECT, INSERT, UPDATE, DELETE ON retention', 'UPDATE', 'housekeeping');
CALL {schema}.grant_to_holders('SELECT ON retention', 'SELECT', 'audit');
