#!/usr/bin/env python3
"""A resource that checks fencing tokens. Usage: fenced.py DATABASE TOKEN VALUE"""
import sqlite3
import sys

database, token, value = sys.argv[1], int(sys.argv[2]), sys.argv[3]
with sqlite3.connect(database) as db:
    db.execute("CREATE TABLE IF NOT EXISTS setting (id PRIMARY KEY, value, token)")
    # One statement checks and writes, so nothing can come between the two.
    stored = db.execute(
        """INSERT INTO setting VALUES (1, :value, :token)
           ON CONFLICT (id) DO UPDATE SET value = :value, token = :token WHERE token <= :token""",
        {"value": value, "token": token},
    ).rowcount
if not stored:
    sys.exit(f"refused: token {token} is older than the last writer's")
print(f"stored {value!r}")
