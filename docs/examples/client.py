#!/usr/bin/env python3
"""A small ralock client, after docs/protocol.md. Usage: client.py SOCKET NAME"""
import socket
import struct
import sys
import time

import msgpack

HELLO, ACQUIRE, RELEASE, RENEW = 0, 1, 2, 4
WELCOME, GRANTED, RENEWED = 0, 1, 6
DONE = 0

agent = socket.socket(socket.AF_UNIX)
agent.connect(sys.argv[1])


def now() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME)  # it counts a suspend


def frame(*values: object) -> bytes:
    body = b"".join(msgpack.packb(value) for value in values)
    return struct.pack(">I", len(body)) + body


def send(*values: object) -> None:
    agent.sendall(frame(*values))


def read(size: int) -> bytes:
    data = b""
    while len(data) < size:
        data += agent.recv(size - len(data)) or sys.exit("the agent went away")
    return data


def expect(kind: int) -> list[int]:
    values = msgpack.Unpacker()
    values.feed(read(struct.unpack(">I", read(4))[0]))
    fields: list[int]
    got, _id, *fields = values
    if got != kind:
        sys.exit(f"event {got}: {fields[0]}")  # busy, unavailable, refused or lost
    return fields


def ask_lease() -> list[int]:
    send(RENEW, 0, now())
    return expect(RENEWED)


# Only a direct connection can carry its own descriptor. The agent then knows that
# the connection's end is this program's, and frees the lock at once, not after its lease.
socket.send_fds(agent, [frame(HELLO, 1, "client.py")], [agent.fileno()])
expect(WELCOME)

# name, shared, limit, try, hold at least, hold on failure, program, pid
send(ACQUIRE, 1, now(), sys.argv[2], False, 0, False, 0, False, "", 0)
token, renew, stop, gone = expect(GRANTED)
while now() >= min(renew, stop):  # after a long wait, the grant's lease is old
    renew, stop, gone = ask_lease()

print("working with token", token)
for step in range(10):
    time.sleep(0.05)  # a piece of work, much shorter than gone - stop
    if now() >= stop:
        sys.exit("the lock is lost")
    if now() >= renew:
        agent.settimeout(max(stop - now(), 1) / 1e9)
        renew, stop, gone = ask_lease()

send(RELEASE, 1, DONE)
print("done")
