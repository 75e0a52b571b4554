-- A fence for PostgreSQL. Call it first in each transaction that works under a lock.
-- Tokens go up to 2^53, so an integer column would overflow.
CREATE TABLE fences (lock text PRIMARY KEY, token bigint NOT NULL);

-- The row stays locked until the transaction ends, so a later holder waits for
-- whatever an earlier one has left running, and then sees what it did.
CREATE FUNCTION fence(lock_name text, held bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO fences VALUES (lock_name, held)
        ON CONFLICT (lock) DO UPDATE SET token = held WHERE fences.token <= held;
    IF NOT FOUND THEN
        RAISE EXCEPTION 'the token % of % is out of date', held, lock_name;
    END IF;
END $$;
