"""The face for asyncio. Leases are renewed by a thread, so an event loop that is held up loses no lock."""

from __future__ import annotations

import contextlib
from collections.abc import Coroutine, Generator
from types import TracebackType
from typing import Any, Literal

from ._errors import Error
from ._face import BaseEvent, BaseLock, Call, Face, Hold
from ._wire import Outcome


class AsyncEvent(BaseEvent):
    """The loss of a lock. It reads as an asyncio.Event does."""

    async def wait(self) -> Literal[True]:
        """Waits until the lock is lost."""
        if not self.is_set():
            await self._call.ticket.lost.wait_async()
        return True


class AsyncLock(BaseLock):
    """A held lock."""

    @property
    def lost(self) -> AsyncEvent:
        """Set when the work must stop. It must then be over by the deadline."""
        return AsyncEvent(self._call)

    async def release(self, outcome: Outcome = Outcome.DONE) -> None:
        """As Lock.release. Cancelling it ends only the wait for the outcome to be stored."""
        if self._call.release_ordered:
            return
        finished = self._call.release(outcome)
        if finished:
            await finished.wait_async()
        self._call.check_release()


class PendingLock:
    """A request for a lock. Use it once: await it, or enter it with async with.

    Leaving the block releases the lock: as failed if an exception or a cancellation leaves, and else as done.
    """

    def __init__(self, call: Call) -> None:
        self._call = call
        self._used = False

    def __await__(self) -> Generator[Any, None, AsyncLock]:
        return self.__aenter__().__await__()

    async def __aenter__(self) -> AsyncLock:
        if self._used:
            raise RuntimeError("this request for a lock has been used; call lock() again")
        self._used = True
        call = self._call
        try:
            await call.start().wait_async()
            call.check_grant()
            return AsyncLock(call)
        except BaseException:
            call.cancel()
            raise

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        lock = AsyncLock(self._call)
        if error is None:
            await lock.release()
            return
        with contextlib.suppress(Error):  # it counts as a failure in any case, and the work's own error says more
            await lock.release(Outcome.FAILED)


class AsyncClient(Face[PendingLock, Coroutine[Any, Any, Hold], Coroutine[Any, Any, None]]):
    """A connection to the local agent. Tasks may share it, on any loops, and exclude each other."""

    async def close(self) -> None:
        """Releases all locks as failed, and ends all waits. Stop the work under them first."""
        stopped = self._close()
        if stopped:
            await stopped.wait_async()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        await self.close()

    def _lock(self, call: Call) -> PendingLock:
        return PendingLock(call)

    async def _hold(self, call: Call) -> Hold:
        await _ask(call)
        return call.hold()

    async def _end(self, call: Call) -> None:
        await _ask(call)
        call.check_answer()


async def _ask(call: Call) -> None:
    try:
        await call.start().wait_async()
    except BaseException:
        call.cancel()
        raise
