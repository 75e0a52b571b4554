"""The ways that locking fails. A bad argument is a ValueError or a TypeError instead."""

from __future__ import annotations


class Error(Exception):
    """The base of ralock's errors."""

    owner: str | None = None
    """Whose hold the failed call was about. After Unavailable or Closed, it may have taken effect."""


class Busy(Error):
    """Another holder has the lock."""


class Exhausted(Busy):
    """The work has not succeeded in this period, and may not start.

    Its attempts are used up, or a try has found an earlier period still running.
    """


class AlreadyDone(Error):
    """The work has succeeded in this period."""


class Unavailable(Error):
    """Nobody could say whether the lock is free: there is no agent, no majority, or a member is silent."""


class Unrecorded(Unavailable):
    """The work kept its lock to the end, but its outcome may not have been stored, and may count as a failure."""


class Lost(Error):
    """A held lock was lost, and its work must stop."""


class NotHeld(Error):
    """That owner has no hold on that name."""


class Denied(Error):
    """The hold is another user's, or the client agent's key is refused or does not cover the name."""


class Refused(Error):
    """The agent will not take the request: it is too old for it, say, or at one of its limits."""


class Closed(Error):
    """The client was closed."""
