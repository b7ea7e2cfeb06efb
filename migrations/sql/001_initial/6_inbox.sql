-- The inbox: what each handler has done with each message.

-- One row for each handler and message. A row that was applied at once has only
-- the first four columns. It has no foreign key, which would lock the handler's
-- row for every message.
CREATE TABLE {schema}.inbox (
  handler_id       integer NOT NULL,
  -- When it was applied or discarded; null while it is parked or dead.
  resolved_at      timestamptz,
  message_id       text COLLATE "C" NOT NULL,
  state            text NOT NULL,

  -- The order of parking, and a hash of handler, topic and key: the messages of
  -- one lane go in order. A message with no lane waits for no other.
  seq              bigint,
  lane             bigint,
  parked_at        timestamptz,
  -- When the drainer next looks at the row. Only the first unresolved row of a
  -- lane has it; a parked row without it is held. On a resolved row it means
  -- that the lane has yet to be moved on.
  due_at           timestamptz,
  attempts         integer,
  -- Set while a drainer works on the row. Found set when the row falls due, it
  -- shows that the process died, which crashes counts.
  running          boolean,
  crashes          integer,
  -- The first and the latest errors, as [{"at": time, "error": text}].
  errors           jsonb,

  -- The message, whole, until it is applied.
  topic            text COLLATE "C",
  broker_partition integer,
  broker_offset    bigint,
  key              bytea,
  uuid             bytea,
  headers          jsonb,
  payload          bytea,
  PRIMARY KEY (message_id, handler_id),
  -- Rows expire by resolved_at, so one that still waits must not have it.
  CONSTRAINT inbox_state CHECK (
    CASE WHEN resolved_at IS NULL THEN state = ANY ('{parked,dead}') ELSE state = ANY ('{applied,discarded}') END)
);

CREATE SEQUENCE {schema}.inbox_seq;
CREATE INDEX inbox_resolved ON {schema}.inbox (resolved_at) WHERE resolved_at IS NOT NULL;
CREATE INDEX inbox_lane ON {schema}.inbox (lane, seq) WHERE resolved_at IS NULL OR due_at IS NOT NULL;
CREATE INDEX inbox_due ON {schema}.inbox (handler_id, due_at) WHERE due_at IS NOT NULL;

-- For erasing. A key can be too long for an index; a row applied at once has none.
CREATE INDEX inbox_key ON {schema}.inbox (sha256(key)) WHERE key IS NOT NULL;

-- Messages that a process is trying as its first of a partition. A row that
-- outlives its process shows which message that process may have died of.
CREATE TABLE {schema}.inbox_probation (
  handler_id integer NOT NULL,
  message_id text COLLATE "C" NOT NULL,
  -- How many processes have started on it, and a random number for the last.
  starts     integer NOT NULL,
  process    bigint NOT NULL,
  started_at timestamptz NOT NULL DEFAULT now(),
  PRIMARY KEY (handler_id, message_id)
);

-- Records messages as applied, in the handler's own transaction, and returns a
-- letter for each: n if it is new, d if it is a duplicate, h if it is new but
-- its lane has an unresolved message. On any h the caller must roll back.
--
-- The insert waits for whoever is applying or parking the same message, and the
-- look at the lanes comes in a later statement, so it sees what they did.
CREATE FUNCTION {schema}.inbox_claim(handler integer, ids text[], lanes bigint[], patience_ms integer) RETURNS text
LANGUAGE plpgsql SET enable_seqscan = off SET plan_cache_mode = force_generic_plan
AS $$
DECLARE
  fresh text[];
BEGIN
  -- A frozen process must not keep the message from its successor for ever.
  PERFORM set_config('idle_in_transaction_session_timeout', patience_ms::text, true);

  WITH claimed AS (
    INSERT INTO {schema}.inbox (handler_id, resolved_at, message_id, state)
    SELECT handler, now(), id, 'applied' FROM unnest(ids) AS id
    ON CONFLICT DO NOTHING
    RETURNING message_id)
  SELECT array_agg(message_id) INTO fresh FROM claimed;

  RETURN (
    SELECT string_agg(CASE
      WHEN cardinality(fresh) IS DISTINCT FROM cardinality(ids) AND m.id NOT IN (SELECT unnest(fresh)) THEN 'd'
      WHEN (SELECT true FROM {schema}.inbox i WHERE i.lane = m.lane AND i.resolved_at IS NULL LIMIT 1) THEN 'h'
      ELSE 'n' END, '' ORDER BY m.n)
    FROM unnest(ids, lanes) WITH ORDINALITY AS m (id, lane, n));
END $$;

-- For consumers in any language: records in their transaction that a handler has
-- applied a message, and returns true the first time. It waits only for a
-- transaction that has claimed the same message.
CREATE FUNCTION {schema}.claim(handler text, message_id text) RETURNS boolean
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
AS $$
BEGIN
  IF handler IS NULL OR handler !~ '^[A-Za-z0-9._-]+$' OR length(handler) > 100 THEN
    RAISE invalid_parameter_value USING MESSAGE = format(
      'tailrace: handler %L is not legal: use 1 to 100 letters, digits, dots, underscores and hyphens', left(handler, 110));
  END IF;
  IF message_id IS NULL OR message_id = '' THEN
    RAISE invalid_parameter_value USING MESSAGE =
      'tailrace: message_id is null or empty: pass the ce_id header, or another id that every copy of the message has';
  END IF;

  -- A long id becomes the same digest as in Go. With a service on record, a Go
  -- service has to declare that it takes this handler over.
  INSERT INTO {schema}.inbox (handler_id, resolved_at, message_id, state)
  VALUES ({schema}.name_handler(handler, '{tailrace.claim}'), now(),
    CASE WHEN octet_length(claim.message_id) <= 255 THEN claim.message_id
      ELSE 'sha256:' || encode(sha256(convert_to(claim.message_id, 'UTF8')), 'hex') END, 'applied')
  ON CONFLICT DO NOTHING;
  RETURN FOUND;
END $$;

COMMENT ON TABLE {schema}.inbox IS 'Private to Tailrace: applied, parked, dead and discarded messages.';
COMMENT ON TABLE {schema}.inbox_probation IS 'Private to Tailrace: messages that a process may have died of.';

REVOKE ALL ON FUNCTION {schema}.inbox_claim, {schema}.claim FROM PUBLIC;
