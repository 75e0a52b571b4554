"""The frames of the socket protocol, which docs/protocol.md specifies."""

from __future__ import annotations

import enum
from typing import Any, NamedTuple, Union

import msgpack

VERSION = 2
MAX_FRAME = 256 << 10
_HEADER = 4

Command = tuple[Union[int, str], ...]
Event = list[Any]
"""A kind, an id, and then the fields that _SHAPES allows."""


class Op:
    HELLO, ACQUIRE, RELEASE, EXPIRE, RENEW, CALL, ATTACH, RESUME, MOVED, DETACH, GONE, EXTEND, END = range(13)


class Kind:
    WELCOME, GRANTED, BUSY, UNAVAILABLE, REFUSED, LOST, RENEWED, PART, RESULT = range(9)
    DENIED, SKIPPED, EXHAUSTED, STANDING, RECORDED, ENDED = range(9, 15)


class Outcome(enum.IntEnum):
    """How the work under a lock ended."""

    DONE = 0
    FAILED = 1
    """Keeps a lock that asked for hold_on_failure, and leaves its period to another attempt."""
    UNUSED = 2
    """The work never began, so no hold applies and no attempt counts."""


class Node(NamedTuple):
    """How the agent at the other end stands. Version 0 means that there is no connection."""

    version: int = 0
    cluster: int = 0
    remote: bool = False  # connecting again may reach another member
    unfit: bool = False


class Malformed(Exception):
    """Bytes that are no event. The stream is of no use after them."""


# The types that may follow a kind and an id. Any other kind has one string.
_SHAPES: dict[int, list[list[type]]] = {
    Kind.WELCOME: [[str], [str, int, bool, bool]],
    Kind.GRANTED: [[int] * 4, [int] * 5],
    Kind.RENEWED: [[int] * 3],
    Kind.STANDING: [[int, bool, bool]],
    Kind.RECORDED: [[int] * 4, [int] * 5],
}
_VALID = {(kind, int, int, *shape) for kind in range(Kind.ENDED + 1) for shape in _SHAPES.get(kind, [[str]])}


class Codec:
    """Turns one connection's commands into bytes, and its bytes into events."""

    def __init__(self) -> None:
        self._packer = msgpack.Packer()
        self._unpacker = msgpack.Unpacker(
            max_buffer_size=MAX_FRAME, read_size=1024, max_array_len=0, max_map_len=0, unicode_errors="replace"
        )
        self._unread = b""

    def encode(self, command: Command) -> bytes:
        # One array without its header is the same bytes as value after value, in one call.
        body: bytes = self._packer.pack(command)[1 if len(command) < 16 else 3:]
        return len(body).to_bytes(_HEADER, "big") + body

    def decode(self, received: bytes) -> list[Event]:
        """Returns the events that these bytes complete."""
        data, start = self._unread + received, 0
        events = []
        while len(data) - start >= _HEADER:
            size = int.from_bytes(data[start:start + _HEADER], "big")
            end = start + _HEADER + size
            if size > MAX_FRAME:
                raise Malformed(f"a frame of {size} bytes is over the limit of {MAX_FRAME}")
            if end > len(data):
                break
            events.append(self._event(data[start + _HEADER:end]))
            start = end
        self._unread = data[start:]
        return events

    def _event(self, body: bytes) -> Event:
        values = self._unpacker
        end = values.tell() + len(body)
        try:
            values.feed(body)
            event = []
            while values.tell() < end:
                event.append(values.unpack())
        except (ValueError, msgpack.UnpackException) as error:
            raise Malformed(f"a frame is not msgpack: {error!r}") from error
        if not event or type(event[0]) is not int or (event[0], *map(type, event)) not in _VALID:
            raise Malformed("a frame is no event of this version")
        return event
