CREATE TABLE IF NOT EXISTS products (
  id          text PRIMARY KEY,
  name        text NOT NULL,
  price_cents bigint NOT NULL,
  stock       bigint NOT NULL CHECK (stock >= 0)
);

CREATE SEQUENCE IF NOT EXISTS order_numbers START 100001;

CREATE TABLE IF NOT EXISTS orders (
  id              uuid PRIMARY KEY,
  order_no        text NOT NULL DEFAULT 'ORD-' || nextval('order_numbers'),
  -- No foreign key: it would have every order lock a popular product's row.
  product_id      text NOT NULL,
  quantity        bigint NOT NULL CHECK (quantity > 0),
  amount_cents    bigint NOT NULL,
  status          text NOT NULL DEFAULT 'PENDING' CHECK (status IN ('PENDING', 'SETTLED', 'CANCELLED')),
  receipt         text NOT NULL DEFAULT '',
  reason          text NOT NULL DEFAULT '',
  idempotency_key text UNIQUE,
  created_at      timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE IF NOT EXISTS payments (
  order_id   uuid NOT NULL,
  receipt    text NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE IF NOT EXISTS shipments (
  id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
  order_id   uuid NOT NULL,
  created_at timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE IF NOT EXISTS users (
  id            uuid PRIMARY KEY,
  email         text NOT NULL UNIQUE,
  coupon        text NOT NULL UNIQUE,
  coupon_status text NOT NULL DEFAULT 'OPEN' CHECK (coupon_status IN ('OPEN', 'REDEEMED', 'EXPIRED')),
  created_at    timestamptz NOT NULL DEFAULT now()
);

INSERT INTO products (id, name, price_cents, stock) VALUES
  ('P-001', 'Paddle bolt',       45,       1000000),
  ('P-002', 'Millstone',         90000,    0), -- the shelf is empty
  ('P-003', 'A whole watermill', 75000000, 5)  -- LocalPayments declines so much
ON CONFLICT (id) DO NOTHING;
