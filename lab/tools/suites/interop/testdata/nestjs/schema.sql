CREATE TABLE "Outbox" (
  id            text PRIMARY KEY,
  "eventType"   text NOT NULL,
  payload       jsonb NOT NULL,
  "processedAt" timestamp(3),
  "createdAt"   timestamp(3) NOT NULL DEFAULT CURRENT_TIMESTAMP
);
