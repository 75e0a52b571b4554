"""Fleet-wide locks, through the local ralock agent.

    with ralock.Client().lock("deploy") as lock:
        deploy(lock.token, stop=lock.lost)

AsyncClient is the same for asyncio.
"""

from ._asyncio import AsyncClient, AsyncEvent, AsyncLock, PendingLock
from ._errors import (
    AlreadyDone, Busy, Closed, Denied, Error, Exhausted, Lost, NotHeld, Refused, Unavailable, Unrecorded,
)
from ._face import Hold
from ._threads import Client, Event, Lock
from ._wire import Outcome

__all__ = [
    "Client", "Lock", "Event", "AsyncClient", "AsyncLock", "AsyncEvent", "PendingLock", "Hold", "Outcome",
    "Error", "Busy", "Exhausted", "AlreadyDone", "Unavailable", "Unrecorded", "Lost", "NotHeld", "Denied",
    "Refused", "Closed",
]

for _error in Error, *Error.__subclasses__(), Exhausted, Unrecorded:  # so that tracebacks say ralock.Busy
    _error.__module__ = __name__
