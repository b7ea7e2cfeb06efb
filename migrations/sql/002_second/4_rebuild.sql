-- A rebuild applies a handler's messages again, and does not publish their events again.

-- Records at or past quiet_until that the handler had applied before the rebuild.
CREATE TABLE {schema}.quiet_records (
  handler_id    integer NOT NULL,
  topic         text COLLATE "C" NOT NULL,
  partition     integer NOT NULL,
  broker_offset bigint NOT NULL,
  PRIMARY KEY (handler_id, topic, partition, broker_offset)
);

-- Whether a record's events were published before a rebuild.
CREATE FUNCTION {schema}.is_quiet(handler integer, its_topic text, its_partition integer, its_offset bigint) RETURNS boolean
LANGUAGE plpgsql STABLE
AS $$
BEGIN
  RETURN EXISTS (
    SELECT FROM {schema}.positions p
    WHERE (p.handler_id, p.topic, p.partition) = (handler, its_topic, its_partition) AND its_offset < rebuild_until
      AND (its_offset < quiet_until OR EXISTS (SELECT FROM {schema}.quiet_records q
        WHERE (q.handler_id, q.topic, q.partition, q.broker_offset) = (handler, its_topic, its_partition, its_offset))));
END $$;

CREATE FUNCTION {schema}.drop_row() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RETURN NULL; END $$;

COMMENT ON TABLE {schema}.quiet_records IS 'Private to Tailrace: records whose events a rebuild must not publish.';

REVOKE ALL ON FUNCTION {schema}.is_quiet, {schema}.drop_row FROM PUBLIC;
CALL {schema}.grant_to_holders('SELECT, INSERT ON quiet_records', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION is_quiet', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('INSERT, UPDATE ON positions', 'INSERT', 'audit');
CALL {schema}.grant_to_holders('SELECT, INSERT, UPDATE ON handler_generations', 'INSERT', 'audit');
CALL {schema}.grant_to_holders('UPDATE (accepted_at) ON gaps', 'INSERT', 'audit');
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION seek_lock', 'INSERT', 'audit');
