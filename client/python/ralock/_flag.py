"""A flag that one thread raises for others, or for event loops."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable


class Flag:
    """Unlike threading.Event it has no mutex, which a fork or a KeyboardInterrupt could leave locked."""

    __slots__ = ("is_set", "_watchers")

    def __init__(self) -> None:
        self.is_set = False
        self._watchers: dict[Callable[[], None], None] = {}

    def set(self) -> None:
        self.is_set = True
        while self._watchers:
            try:
                wake, _ = self._watchers.popitem()
            except KeyError:  # the last one has just left
                return
            wake()

    def wait(self, timeout: float | None = None) -> None:
        gate = threading.Lock()
        gate.acquire()
        wake = gate.release
        try:
            self._watchers[wake] = None
            if not self.is_set:
                gate.acquire(True, -1 if timeout is None else min(max(0, timeout), threading.TIMEOUT_MAX))
        finally:
            self._watchers.pop(wake, None)

    async def wait_async(self) -> None:
        import asyncio  # which takes longer than all the rest, and a threaded program has no use for

        loop = asyncio.get_running_loop()
        woken = asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # the loop is closed
                loop.call_soon_threadsafe(woken.set)

        try:
            self._watchers[wake] = None
            if not self.is_set:
                await woken.wait()
        finally:
            self._watchers.pop(wake, None)
