#!/bin/sh
# One step of a migration, fenced with fence.sql. Usage: ralock run db-migrate migrate.sh
# All of one -c is one transaction.
exec psql -X -q -c "
    SELECT fence('db-migrate', ${RALOCK_TOKEN:?run this under ralock});
    UPDATE prices SET amount = amount * 100 WHERE NOT EXISTS (SELECT FROM migrations WHERE step = 'cents');
    INSERT INTO migrations VALUES ('cents') ON CONFLICT DO NOTHING;
" >/dev/null
