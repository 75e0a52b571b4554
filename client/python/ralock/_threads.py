"""The face for ordinary and threaded code."""

from __future__ import annotations

import contextlib
from types import TracebackType

from ._errors import Error
from ._face import BaseEvent, BaseLock, Call, Face, Hold
from ._wire import Outcome


class Event(BaseEvent):
    """The loss of a lock. It reads as a threading.Event does."""

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until the lock is lost, or for so many seconds, and returns whether it is lost."""
        if not self.is_set():
            self._call.ticket.lost.wait(timeout)
        return self.is_set()


class Lock(BaseLock):
    """A held lock. Leaving its with block releases it: as failed if an exception leaves, and else as done."""

    @property
    def lost(self) -> Event:
        """Set when the work must stop. It must then be over by the deadline."""
        return Event(self._call)

    def release(self, outcome: Outcome = Outcome.DONE) -> None:
        """Releases the lock, unless that has been done. Raises Lost if it was lost first.

        Release a lost lock too, once its work has stopped: the next holder waits for that. With a hold,
        a grace or a period, this waits until the outcome is stored, or raises Unrecorded after two leases.
        """
        if self._call.release_ordered:
            return
        finished = self._call.release(outcome)
        if finished:
            finished.wait()
        self._call.check_release()

    def __enter__(self) -> Lock:
        try:
            self.check()
        except BaseException:
            self._call.release(Outcome.UNUSED)
            raise
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if error is None:
            self.release()
            return
        with contextlib.suppress(Error):  # it counts as a failure in any case, and the work's own error says more
            self.release(Outcome.FAILED)


class Client(Face[Lock, Hold, None]):
    """A connection to the local agent. Threads may share it, and exclude each other like any other holders."""

    def close(self) -> None:
        """Releases all locks as failed, and ends all waits. Stop the work under them first."""
        stopped = self._close()
        if stopped:
            stopped.wait()

    def __enter__(self) -> Client:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.close()

    def _lock(self, call: Call) -> Lock:
        try:
            call.start().wait()
            call.check_grant()
            return Lock(call)
        except BaseException:
            call.cancel()
            raise

    def _hold(self, call: Call) -> Hold:
        _ask(call)
        return call.hold()

    def _end(self, call: Call) -> None:
        _ask(call)
        call.check_answer()


def _ask(call: Call) -> None:
    try:
        call.start().wait()
    except BaseException:
        call.cancel()
        raise
