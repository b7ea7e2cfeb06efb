-- An outside call's idempotency key was the message's id, and is now the handler's own.

-- Messages sent after this get the handler's own keys. It is the epoch for a handler that
-- the first release never ran, and null until a later release starts one that it did.
ALTER TABLE {schema}.handlers ADD own_keys_from timestamptz;
-- Set for a parked message that has the handler's own key.
ALTER TABLE {schema}.inbox ADD own_key boolean;
