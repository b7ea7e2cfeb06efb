-- The transactions of each operator's change. Its key makes a change happen once, however
-- often it is confirmed, and joins its rows of audit into one entry.
CREATE TABLE {schema}.change_parts (
  change_id uuid NOT NULL,
  part      integer NOT NULL,
  -- Null if the part changed nothing.
  audit_id  bigint UNIQUE,
  -- What was confirmed, and what this part made of it: store.Part.
  detail    jsonb NOT NULL,
  PRIMARY KEY (change_id, part)
);

COMMENT ON TABLE {schema}.change_parts IS 'Private to Tailrace: the transactions of operators'' changes.';

CALL {schema}.grant_to_holders('SELECT ON change_parts', 'SELECT', 'audit');
CALL {schema}.grant_to_holders('SELECT, INSERT ON change_parts', 'INSERT', 'audit');
