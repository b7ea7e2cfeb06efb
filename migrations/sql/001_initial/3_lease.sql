-- The forwarder's lease, and the start of its reads.

-- One row: who may forward. The fence grows with each change of hands, and is
-- unique so that a writer's FOR KEY SHARE blocks a takeover but not a renewal.
CREATE TABLE {schema}.lease (
  only_row    boolean PRIMARY KEY DEFAULT true CHECK (only_row),
  fence       bigint NOT NULL DEFAULT 0 UNIQUE,
  holder      text,
  acquired_at timestamptz,
  expires_at  timestamptz,
  -- What the holder says of itself: its source and its troubles.
  report      jsonb NOT NULL DEFAULT '{}',
  -- Grows in each transaction that releases held events, so that the forwarder
  -- learns in the same snapshot that it must read from the start.
  rewinds     bigint NOT NULL DEFAULT 0
);

INSERT INTO {schema}.lease DEFAULT VALUES;

-- Opens each of the forwarder's reads, in one round trip and with a cached plan.
-- The settings last to the end of the transaction: they free the locks of a
-- frozen reader, and keep plans on the index whatever the statistics say.
CREATE FUNCTION {schema}.outbox_view(OUT snapshot text, OUT last_seq bigint, OUT epoch text, OUT failed integer)
LANGUAGE plpgsql
AS $$
BEGIN
  -- A standby's snapshot lists no open transaction, so a late commit would be passed.
  IF pg_is_in_recovery() THEN
    RAISE object_not_in_prerequisite_state USING MESSAGE =
      'tailrace: a read of the outbox reached a standby: use an address that sends even read-only transactions to the primary';
  END IF;
  SELECT last_value - (NOT is_called)::integer INTO last_seq FROM {schema}.outbox_seq;
  SELECT extract(epoch FROM pg_postmaster_start_time()) || '/' || rewinds INTO epoch FROM {schema}.lease;
  PERFORM set_config('idle_in_transaction_session_timeout', '5s', true), set_config('jit', 'off', true),
    set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true);
  failed := (SELECT count(*) FROM (SELECT FROM {schema}.outbox_failures ORDER BY seq LIMIT 100) f);
  snapshot := pg_current_snapshot();
END $$;

COMMENT ON TABLE {schema}.lease IS 'Private to Tailrace: which forwarder is active.';

REVOKE ALL ON FUNCTION {schema}.outbox_view FROM PUBLIC;
