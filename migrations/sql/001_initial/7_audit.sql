-- What operators have changed. A row commits with the change that it tells of,
-- so work in several transactions has several rows.
CREATE TABLE {schema}.audit (
  id            bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  at            timestamptz NOT NULL DEFAULT now(),
  -- Who the caller said it was, and who the database knew it to be.
  actor         text NOT NULL,
  database_user text NOT NULL DEFAULT session_user,
  action        text NOT NULL,
  target        text NOT NULL,
  reason        text NOT NULL,
  changed       bigint NOT NULL,
  -- The events or messages whose trace shows this row.
  ids           text[] COLLATE "C"
);

CREATE INDEX audit_ids ON {schema}.audit USING gin (ids);

COMMENT ON TABLE {schema}.audit IS 'Private to Tailrace: what operators have changed.';
