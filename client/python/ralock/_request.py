"""What a caller asks for. All of it is checked here, since an agent drops a client for a malformed frame."""

from __future__ import annotations

import datetime
import math
import re
import time
from typing import NamedTuple, Union

from ._clock import NEVER, SECOND
from ._wire import Command

Duration = Union[float, datetime.timedelta]

MAX_NAME = 1024
MAX_NAMES = 256
MAX_FURTHER_BYTES = 192 << 10
MAX_LABEL = 256
MAX_OWNER = 256
MAX_PROGRAM = 255
MAX_LIMIT = 1024
MAX_ATTEMPTS = 1000

_HOUR = 3600 * SECOND
_DAY = 24 * _HOUR
_MONDAY = -3 * _DAY  # the last one before the Unix epoch
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_MICROSECOND = datetime.timedelta(microseconds=1)
_NOT_TEXT = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


class Request(NamedTuple):
    names: tuple[str, ...]
    shared: bool = False
    limit: int = 0
    is_try: bool = False
    label: str = ""
    program: str = ""
    hold_at_least: int = 0
    hold_on_failure: bool = False
    grace: int = 0
    once_per: int = 0
    period: int = 0
    attempts: int = 0
    owner: str = ""
    ttl: int = 0

    def is_recorded(self) -> bool:
        """Whether the lock has records, so that its grant and its release wait for the members' disks."""
        return bool(self.hold_at_least or self.hold_on_failure or self.grace or self.once_per)

    def version(self) -> int:
        """The oldest version of the protocol that can carry the request."""
        return 2 if self.label or len(self.names) > 1 or self.grace or self.once_per or self.owner else 1

    def fields(self, whole: bool) -> Command:
        """Leaves out what version 1 lacks, unless it says something or the whole is wanted."""
        names = self.names
        first = (
            names[0], self.shared, self.limit, self.is_try, self.hold_at_least, self.hold_on_failure, self.program, 0
        )
        if not whole and self.version() == 1:
            return first
        return (
            *first, self.label, len(names) - 1, *names[1:],
            self.grace, self.once_per, self.period, self.attempts, self.owner, self.ttl,
        )

    def check(self) -> None:
        """Raises ValueError unless the fields go together."""
        if self.limit and self.shared:
            raise ValueError("a lock cannot be both shared and limited")
        if self.limit and len(self.names) > 1:
            raise ValueError("a lock with a limit takes one name, since a place belongs to one semaphore")
        if self.once_per and (self.shared or self.limit):
            raise ValueError("a job that runs once in a period takes its lock alone, not shared or with a limit")
        if 0 < self.once_per < SECOND:
            raise ValueError("once_per must be at least a second")
        if self.attempts and not self.once_per:
            raise ValueError("attempts are counted in a period, and there is no once_per")


def text(what: str, value: str, limit: int) -> str:
    if not isinstance(value, str):
        raise TypeError(f"the {what} must be a str, not {type(value).__name__}")
    if not value.isprintable() and _NOT_TEXT.search(value):
        raise ValueError(f"the {what} {value[:limit]!r} has a control character, or is not valid Unicode")
    size = len(value.encode())
    if size > limit:
        raise ValueError(f"the {what} has {size} bytes; the limit is {limit}")
    return value


def owner(value: str) -> str:
    if not text("owner", value, MAX_OWNER):
        raise ValueError("the owner is empty")
    return value


def names(first: str, further: tuple[str, ...] = ()) -> tuple[str, ...]:
    every = (first, *further)
    if len(every) > MAX_NAMES:
        raise ValueError(f"the request has {len(every)} names; the limit is {MAX_NAMES}")
    for name in every:
        if not text("lock name", name, MAX_NAME):
            raise ValueError("the lock name is empty")
    if further and len("".join(further).encode()) > MAX_FURTHER_BYTES:
        raise ValueError(f"the further names have over {MAX_FURTHER_BYTES} bytes in all")
    return every


def count(what: str, value: int | None, most: int) -> int:
    """Returns 0 for None."""
    if value is None:
        return 0
    if not isinstance(value, int) or isinstance(value, bool):
        raise TypeError(f"{what} must be an int, not {type(value).__name__}")
    if not 1 <= value <= most:
        raise ValueError(f"{what} must be from 1 to {most}, not {value}")
    return value


def span(what: str, value: Duration | None) -> int:
    """Returns 0 for None. The protocol reads 0 as "none", which for a time to live is for ever, so 0 is refused."""
    if value is None:
        return 0
    length = _nanoseconds(what, value)
    if not 0 < length <= 366 * _DAY:
        raise ValueError(f"{what} must be None, or above 0 and at most 366 days, not {value}")
    return length


def patience(timeout: Duration | None) -> int:
    if timeout is None:
        return NEVER
    length = _nanoseconds("timeout", timeout)
    if length < 0:
        raise ValueError(f"timeout must be None or at least 0, not {timeout}")
    return length


def _nanoseconds(what: str, value: Duration) -> int:
    if isinstance(value, datetime.timedelta):
        return value // _MICROSECOND * 1000
    if not isinstance(value, (int, float)) or isinstance(value, bool):
        raise TypeError(f"{what} must be seconds or a timedelta, not {type(value).__name__}")
    if abs(value) >= NEVER / SECOND:
        return NEVER if value > 0 else -NEVER
    if math.isnan(value):
        raise ValueError(f"{what} is not a number")
    return round(value * 10**6) * 1000  # a float has too few digits for a year's nanoseconds


def period(length: int, at: datetime.datetime | None) -> int:
    """Returns which period of a length holds a time, or the present. It must agree with Go's period.Number.

    Periods of up to an hour follow UTC. Longer ones follow the wall clock, from a Monday at midnight.
    """
    if not length:
        if at is not None:
            raise ValueError("at names a period, and there is no once_per")
        return 0
    if at is None:
        at = datetime.datetime.fromtimestamp(time.time())
    if not isinstance(at, datetime.datetime):
        raise TypeError(f"at must be a datetime, not {type(at).__name__}")
    if at.utcoffset() is None:
        at = at.astimezone()
    if length <= _HOUR:
        since = _nanoseconds("at", at - _EPOCH)
    else:
        since = _nanoseconds("at", at.replace(tzinfo=datetime.timezone.utc) - _EPOCH) - _MONDAY
    return max(0, since) // length
