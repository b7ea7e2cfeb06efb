CREATE TYPE outbox_status AS ENUM ('INIT', 'PUBLISHED', 'FAILED');

CREATE TABLE outbox (
  id             bigserial PRIMARY KEY,
  aggregate_type varchar(255) NOT NULL,
  aggregate_id   varchar(255) NOT NULL,
  event_type     varchar(255) NOT NULL,
  payload        jsonb NOT NULL,
  status         outbox_status NOT NULL,
  created_at     timestamp NOT NULL,
  published_at   timestamp
);
