"""What the threaded and the asyncio faces have in common, which is all but how to wait."""

from __future__ import annotations

import abc
import datetime
import os
import time
import weakref
from typing import Generic, NamedTuple, TypeVar

from . import _clock, _fork, _request
from ._clock import NEVER, SECOND
from ._engine import Engine, Ticket
from ._errors import Closed, Error, Lost, Unrecorded
from ._flag import Flag
from ._request import Duration, Request
from ._wire import Op, Outcome


class Hold(NamedTuple):
    """A lock that belongs to an owner, and not to a process or a host."""

    name: str
    owner: str
    token: int
    """The fencing token of an exclusive hold, or else 0."""
    slot: int | None
    """Which place of a semaphore it is, from 0."""
    expires: datetime.datetime | None
    """About when it ends by itself, by this host's clock."""


class Call:
    """One request, as its caller sees it. It only reads its ticket, which the engine's thread writes."""

    def __init__(self, client: Face[L, H, N], op: int, request: Request, timeout: Duration | None) -> None:
        request.check()
        patience = _request.patience(timeout)
        self.engine = client._engine()
        self.ticket = Ticket(client, op, request, _clock.now() + patience)
        self.has_new_owner = False
        self.released = False
        self.release_ordered = False
        self._loss: str | None = None

    def start(self) -> Flag:
        """Returns the flag to wait for, before check_grant, hold or check_answer."""
        if self.engine.is_inherited():
            raise Closed("the request was made before a fork; make it again in this process")
        self.engine.acquire(self.ticket)
        return self.ticket.decided

    def cancel(self) -> None:
        """Is for a caller that has stopped waiting, whether or not the answer has come."""
        ticket = self.ticket
        self.engine.release(ticket, Outcome.UNUSED)
        if self.has_new_owner:  # which nobody will ever learn
            request = Request(ticket.request.names[:1], is_try=True, owner=ticket.request.owner)
            self.engine.acquire(Ticket(ticket.client, Op.END, request, NEVER))

    def check_answer(self) -> None:
        error = self.ticket.error
        if error:
            # A copy, since the traceback would tie the ticket, and so the client, into a cycle.
            raise _copy(error, self.ticket.request.owner)

    def hold(self) -> Hold:
        self.check_answer()
        ticket, expires = self.ticket, None
        if ticket.left:
            expires = datetime.datetime.fromtimestamp(time.time() + ticket.left / SECOND, datetime.timezone.utc)
        return Hold(ticket.request.names[0], ticket.request.owner, ticket.token, ticket.slot, expires)

    def check_grant(self) -> None:
        self.check_answer()
        self.check_held()

    def loss(self) -> str | None:
        """Says why the lock was lost, if it was. It reads the clock, since the engine may not have run lately."""
        ticket = self.ticket
        if self._loss or self.released:
            return self._loss
        if self.engine.is_inherited():
            self._loss = ticket.describe("the lock belongs to the process that this one was forked from")
        elif _clock.now() >= ticket.lease.stop or ticket.error:
            self._note_loss()
        return self._loss

    def _note_loss(self) -> None:
        ticket = self.ticket
        why = str(ticket.error or ticket.describe("the lock was lost: its lease could not be renewed in time"))
        if not self.released:  # by another thread, meanwhile
            self._loss = why
            ticket.lost.set()

    def check_held(self) -> None:
        loss = self.loss()
        if loss:
            raise Lost(loss)
        if self.released:
            raise Lost(self.ticket.describe("the lock has been released"))

    def release(self, outcome: Outcome) -> Flag | None:
        """Returns the flag to wait for before check_release, if there is one."""
        if not isinstance(outcome, Outcome):
            raise TypeError(f"the outcome must be a ralock.Outcome, not {outcome!r}")
        request = self.ticket.request
        loss = self.loss()
        self.released = True  # first, or another thread could take the release for a loss
        self.engine.release(self.ticket, Outcome.FAILED if loss and outcome is Outcome.DONE else outcome)
        self.release_ordered = True
        if (request.is_recorded() or request.program) and not self.engine.is_inherited():
            return self.ticket.finished  # others will see the outcome, so an exit must not overtake it
        return None

    def check_release(self) -> None:
        error = self.ticket.error
        if self._loss:
            raise Lost(self._loss)
        if error and self.ticket.request.is_recorded():
            raise Unrecorded(*error.args)


def _copy(error: Error, owner: str) -> Error:
    copy = type(error)(f"{error} (owner {owner!r})" if owner and owner not in str(error) else str(error))
    copy.owner = owner or None
    return copy


class BaseEvent:
    def __init__(self, call: Call) -> None:
        self._call = call

    def is_set(self) -> bool:
        """Whether the lock was lost. A release does not set it."""
        return self._call.loss() is not None


class BaseLock:
    def __init__(self, call: Call) -> None:
        self._call = call

    @property
    def name(self) -> str:
        return self._call.ticket.request.names[0]

    @property
    def token(self) -> int:
        """The fencing token of an exclusive lock, above every earlier one of its names. For other kinds it is 0."""
        return self._call.ticket.token

    @property
    def slot(self) -> int | None:
        """Which place of a semaphore the lock is, from 0. No other holder has the same one."""
        return self._call.ticket.slot

    @property
    def deadline(self) -> float:
        """When the work must be over, as a time.monotonic(). It moves forward until the lock is lost.

        Another holder can enter shortly after it. Read it afresh each time, since that clock misses a suspend.
        """
        now, call = time.monotonic(), self._call
        if call.released or call.engine.is_inherited():
            return now
        return now + (call.ticket.deadline() - _clock.now()) / SECOND

    def check(self) -> None:
        """Raises Lost unless the lock is held."""
        self._call.check_held()

    def __repr__(self) -> str:
        state = "lost" if self._call.loss() else "released" if self._call.released else "held"
        return f"<ralock.{type(self).__name__} {self.name!r} {state}, token {self.token}>"


# What a face returns for a lock, for a hold, and for nothing.
L = TypeVar("L")
H = TypeVar("H")
N = TypeVar("N")


class Face(abc.ABC, Generic[L, H, N]):
    def __init__(self, socket: str | os.PathLike[str] | None = None) -> None:
        """Takes the agent's socket. The default is $RALOCK_SOCKET, or else the user's agent or the system's.

        The client connects when it is first used. It is closed when it is collected, which a held lock prevents.
        """
        self._path = os.path.abspath(socket) if socket else None
        if self._path and "\0" in self._path:
            raise ValueError("the socket's path has a null byte")
        self._running: Engine | None = None
        self._closed = False

    def lock(
        self,
        name: str,
        *also: str,
        shared: bool = False,
        limit: int | None = None,
        blocking: bool = True,
        timeout: Duration | None = None,
        label: str = "",
        hold_at_least: Duration | None = None,
        hold_on_failure: bool = False,
        grace: Duration | None = None,
        once_per: Duration | None = None,
        attempts: int | None = None,
        at: datetime.datetime | None = None,
        program: str = "",
    ) -> L:
        """Waits for a lock on all the names, and returns it held. Durations are seconds or timedeltas.

        shared: admit other shared holders.
        limit: take one of so many places of a semaphore.
        blocking: if false, raise Busy rather than wait for another holder.
        timeout: after this long, take the lock if it is free, and else raise Busy or Unavailable.
        label: what `ralock locks` shows with it.
        hold_at_least: keep the lock for this long after the grant, even if it is released sooner.
        hold_on_failure: keep the lock until it is broken, if the work fails, loses it or dies.
        grace: how long the work has to stop once the lock is lost, in place of a fifth of the lease.
        once_per: grant it once in each period of this length, and then raise AlreadyDone or Exhausted.
        attempts: let a period have up to so many grants, until one succeeds.
        at: the time that names the period, in place of now.
        program: list the lock under this command, and keep the run in `ralock history`.
        """
        length = _request.span("once_per", once_per)
        request = Request(
            _request.names(name, also), bool(shared), _request.count("limit", limit, _request.MAX_LIMIT), not blocking,
            label=_request.text("label", label, _request.MAX_LABEL),
            program=_request.text("program", program, _request.MAX_PROGRAM),
            hold_at_least=_request.span("hold_at_least", hold_at_least),
            hold_on_failure=bool(hold_on_failure),
            grace=_request.span("grace", grace),
            once_per=length,
            period=_request.period(length, at),
            attempts=_request.count("attempts", attempts, _request.MAX_ATTEMPTS),
        )
        return self._lock(Call(self, Op.ACQUIRE, request, timeout))

    def hold(
        self,
        name: str,
        *also: str,
        owner: str | None = None,
        ttl: Duration | None = None,
        shared: bool = False,
        limit: int | None = None,
        blocking: bool = True,
        timeout: Duration | None = None,
        label: str = "",
    ) -> H:
        """Waits as lock does, and makes a Hold, which lasts through any crash until it is released or expires.

        The default owner is new and random. An owner that already has the hold renews it. After
        Unavailable or Closed the hold may have been made all the same, and the error has its owner.
        """
        request = Request(
            _request.names(name, also), bool(shared), _request.count("limit", limit, _request.MAX_LIMIT), not blocking,
            label=_request.text("label", label, _request.MAX_LABEL),
            owner=os.urandom(16).hex() if owner is None else _request.owner(owner),
            ttl=_request.span("ttl", ttl),
        )
        call = Call(self, Op.ACQUIRE, request, timeout)
        call.has_new_owner = owner is None
        return self._hold(call)

    def renew(self, name: str, owner: str, *, ttl: Duration | None = None, timeout: Duration | None = None) -> H:
        """Starts a hold's time to live again, or raises NotHeld. A new ttl never brings its end nearer."""
        request = Request(_request.names(name), is_try=True, owner=_request.owner(owner), ttl=_request.span("ttl", ttl))
        return self._hold(Call(self, Op.EXTEND, request, timeout))

    def release(self, name: str, owner: str, *, timeout: Duration | None = None) -> N:
        """Ends a hold with all its names. It succeeds if there is none, and never touches another owner's."""
        request = Request(_request.names(name), is_try=True, owner=_request.owner(owner))
        return self._end(Call(self, Op.END, request, timeout))

    @abc.abstractmethod
    def _lock(self, call: Call) -> L: ...

    @abc.abstractmethod
    def _hold(self, call: Call) -> H: ...

    @abc.abstractmethod
    def _end(self, call: Call) -> N: ...

    def _engine(self) -> Engine:
        """Returns this process's engine. A forked child gets one of its own, and so a new secret."""
        engine = self._running
        if engine and not engine.is_inherited():
            return engine
        with _fork.guard:
            if self._closed:
                raise Closed("the client is closed")
            engine = self._running
            if not engine or engine.is_inherited():
                engine = Engine(engine.dialer.path if engine else self._path)
                weakref.finalize(self, engine.close).atexit = False  # daemon threads work on until the very end
                self._running = engine
            return engine

    def _close(self) -> Flag | None:
        """Returns the flag to wait for, if there is one."""
        with _fork.guard:
            self._closed = True
            engine = self._running
        if not engine or engine.is_inherited():
            return None
        engine.close()
        return engine.stopped
