-- Where each handler is in each partition. Kafka's offsets and this database can each
-- go back in time without the other, so the position is kept beside the effects.

-- A position is saved after the transactions that it covers, so any backup or standby
-- that has it has their effects. There is no foreign key, which would lock the handler's row.
CREATE TABLE {schema}.positions (
  handler_id   integer NOT NULL,
  topic        text COLLATE "C" NOT NULL,
  partition    integer NOT NULL,
  -- Empty where the broker gives none.
  topic_id     text NOT NULL,
  -- The leader epoch of the record before next_offset, or -1.
  leader_epoch integer NOT NULL,
  next_offset  bigint NOT NULL,
  -- Null from a seek until the handler has moved on.
  saved_at     timestamptz,
  -- The handler's generation as of the last seek here. An earlier one cannot save.
  generation   bigint NOT NULL DEFAULT 0,
  -- A rebuild applies the records before rebuild_until again. Those before
  -- quiet_until have had their events published.
  rebuild_until bigint NOT NULL DEFAULT 0,
  quiet_until   bigint NOT NULL DEFAULT 0,
  PRIMARY KEY (handler_id, topic, partition)
);

-- Offsets that a handler may have missed, from from_offset to just before to_offset.
CREATE TABLE {schema}.gaps (
  handler_id  integer NOT NULL,
  topic       text COLLATE "C" NOT NULL,
  partition   integer NOT NULL,
  topic_id    text NOT NULL,
  cause       text NOT NULL CHECK (cause = ANY ('{expired,truncated,replaced}')),
  from_offset bigint NOT NULL,
  to_offset   bigint NOT NULL,
  found_at    timestamptz NOT NULL DEFAULT now(),
  accepted_at timestamptz,
  PRIMARY KEY (handler_id, topic, partition, topic_id, cause, from_offset)
);

-- A seek or a rebuild raises the handler's generation.
CREATE TABLE {schema}.handler_generations (
  handler_id integer PRIMARY KEY,
  generation bigint NOT NULL DEFAULT 0,
  rebuilt_at timestamptz
);

-- Unlogged, so it is empty after crash recovery and on a promoted standby: just when
-- commits may be missing. The next consumer gives it a new row.
CREATE UNLOGGED TABLE {schema}.era (
  one   boolean PRIMARY KEY DEFAULT true CHECK (one),
  token uuid NOT NULL DEFAULT gen_random_uuid()
);

-- A number that stays the same only while no commit can have been lost; null if era is
-- empty. The file's path changes in a restored dump and in a copy on the same server, and
-- the start time in a copy of the files.
CREATE FUNCTION {schema}.server_era() RETURNS bigint
LANGUAGE plpgsql STABLE
AS $$
BEGIN
  RETURN (
    SELECT hashtextextended(token::text || pg_relation_filepath(tableoid) || (date_part('epoch', pg_postmaster_start_time()) * 1e6)::bigint::text, 0)
    FROM {schema}.era WHERE one);
END $$;

-- The key of the advisory lock that a handler's transactions share, and a seek takes.
CREATE FUNCTION {schema}.seek_lock(handler integer) RETURNS bigint
LANGUAGE sql IMMUTABLE
AS $$ SELECT hashtextextended('tailrace seek {schema}', handler) $$;

-- Fails unless each of eras is the present one: the server's, XOR the handler's generation.
-- Otherwise a message could be applied ahead of one that has to be read again.
CREATE FUNCTION {schema}.check_era(handler integer, eras bigint[]) RETURNS boolean
LANGUAGE plpgsql
AS $$
BEGIN
  IF eras IS NULL THEN
    RETURN true;
  END IF;
  -- Waiting for a seek would use up the handler's timeout.
  IF pg_try_advisory_xact_lock_shared({schema}.seek_lock(handler)) THEN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
      -- This changes nothing, but fails if a seek has committed since the snapshot.
      INSERT INTO {schema}.handler_generations (handler_id) VALUES (handler) ON CONFLICT DO NOTHING;
    END IF;
    IF (SELECT {schema}.server_era() # generation FROM {schema}.handler_generations WHERE handler_id = handler) = ALL (eras) THEN
      RETURN true;
    END IF;
  END IF;
  RAISE USING ERRCODE = '55T01', MESSAGE = 'tailrace: the handler starts again from its stored positions, after a seek or a change of server';
END $$;

COMMENT ON TABLE {schema}.positions IS 'Private to Tailrace: where each handler is in each partition.';
COMMENT ON TABLE {schema}.gaps IS 'Private to Tailrace: records that Kafka lost before a handler read them.';
COMMENT ON TABLE {schema}.handler_generations IS 'Private to Tailrace: how often each handler was moved.';
COMMENT ON TABLE {schema}.era IS 'Private to Tailrace: shows a consumer that commits may have been lost.';

REVOKE ALL ON FUNCTION {schema}.server_era, {schema}.seek_lock, {schema}.check_era FROM PUBLIC;
CALL {schema}.grant_to_holders('SELECT, INSERT, UPDATE ON positions, gaps', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('SELECT, INSERT ON handler_generations, era', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('EXECUTE ON FUNCTION server_era, seek_lock, check_era', 'INSERT', 'inbox');
CALL {schema}.grant_to_holders('SELECT ON positions, gaps', 'SELECT', 'lease');
