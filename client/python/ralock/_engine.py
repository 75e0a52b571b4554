"""The thread that runs a client's session and owns its sockets.

Callers only leave orders for it and wait for flags. So an exception that lands between any two of their
steps, as KeyboardInterrupt does, cannot tear the session or a frame, and a signal handler may release a lock.
"""

from __future__ import annotations

import atexit
import collections
import functools
import os
import select
import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import TypeVar

from . import _clock, _fork
from ._clock import MILLISECOND, NEVER, SECOND
from ._connection import Connection, Dialer
from ._errors import Closed, Error, Lost, Unavailable, Unrecorded
from ._flag import Flag
from ._request import Request
from ._session import FINISHING, HELD, Claim, Session
from ._wire import Event, Op, Outcome

# A timeout stands still while the machine is suspended, so a long one could end far too late.
_LONGEST_SLEEP = 100 * MILLISECOND
_CONGESTION = 64 << 20  # unsent bytes at which no more requests are taken
_LAST_WRITE_WAIT = SECOND

T = TypeVar("T")


class Ticket(Claim):
    """A claim, and the flags that its caller waits for."""

    def __init__(self, client: object, op: int, request: Request, expire_at: int) -> None:
        super().__init__(op, request, expire_at)
        self.client = client  # which must not be collected, and so closed, under a holder
        self.decided = Flag()  # it is held, or has its answer
        self.lost = Flag()
        self.finished = Flag()  # its release has been written, and its outcome recorded if it has to be


class Engine:
    """Any thread may call the public methods. The others are for the engine's own."""

    def __init__(self, path: str | None) -> None:
        self.process = _fork.process()
        self.dialer = Dialer(path)
        self.stopped = Flag()
        self._orders: collections.deque[Callable[[int], None]] = collections.deque()
        self._bell, self._ear = _fork.socket_pair()
        for end in self._bell, self._ear:  # not at the stop, since a caller may be about to ring
            weakref.finalize(self, end.close).atexit = False

        self._session: Session[Ticket] = Session(int.from_bytes(os.urandom(8), "big") or 1)
        self._tickets: dict[Ticket, None] = {}  # that are waited for, or not yet released, or FINISHING
        self._connection: Connection | None = None
        self._parting: list[tuple[Connection, int]] = []  # with the ends of their leases
        self._to_set: collections.deque[Flag] = collections.deque()  # once the commands are written
        self._poll = select.poll()
        self._watched: tuple[Connection | None, bool, Connection | None] | None = None  # by the poll
        self._why_stopping = ""
        threading.Thread(target=self._run, args=[threading.get_native_id()], name="ralock", daemon=True).start()

    def is_inherited(self) -> bool:
        """Whether this is a forked child's copy, which has no thread and no sockets."""
        return self.process != _fork.process()

    def acquire(self, ticket: Ticket) -> None:
        self._order(functools.partial(self._acquire, ticket))

    def release(self, ticket: Ticket, outcome: Outcome) -> None:
        """Releases a lock or ends a wait. It is safe to repeat, and the first outcome counts."""
        self._order(functools.partial(self._release, ticket, outcome))

    def flush(self) -> None:
        """Waits, for a second at most, until the orders so far have been carried out."""
        if not self.is_inherited():
            done = Flag()
            self._order(lambda now: self._to_set.append(done))
            done.wait(_LAST_WRITE_WAIT / SECOND)

    def close(self) -> None:
        self._order(self._close)

    def _order(self, order: Callable[[int], None]) -> None:
        if self.is_inherited():
            return
        self._orders.append(order)
        if self.stopped.is_set:
            self._refuse_orders()
            return
        try:
            self._bell.send(b"!")
        except BlockingIOError:  # it has been rung enough
            pass

    # Orders.

    def _acquire(self, ticket: Ticket, now: int) -> None:
        if self._why_stopping:
            ticket.error = Closed(self._why_stopping)
        elif self._connection and len(self._connection.unsent) > _CONGESTION:
            ticket.error = Unavailable(ticket.describe("the agent is not answering"))
        else:
            self._tickets[ticket] = None
            self._session.acquire(ticket, now)
            return
        self._to_set.append(ticket.decided)

    def _release(self, ticket: Ticket, outcome: Outcome, now: int) -> None:
        if ticket.state is FINISHING and not self._why_stopping:
            return
        if ticket in self._tickets:
            self._session.release(ticket, outcome, now)
        if ticket.state is not FINISHING or self._why_stopping:
            self._tickets.pop(ticket, None)
            self._to_set.append(ticket.finished)

    def _close(self, now: int) -> None:
        if self._why_stopping:
            return
        self._tell()
        # Waiters go first, or they would enter as the holders left.
        tickets = sorted(self._tickets, key=lambda ticket: ticket.state is HELD)
        self._abandon("the client is closed")
        for ticket in tickets:
            self._session.release(ticket, Outcome.FAILED, now)
        self._session.settled.clear()

    def _abandon(self, why: str) -> None:
        """Tells every caller that nothing more will be done for it."""
        self._why_stopping = why
        for ticket in self._tickets:
            if ticket.state is FINISHING:
                ticket.error = Unrecorded(ticket.describe(f"the outcome is unrecorded: {why}"))
            elif ticket.started:
                ticket.error = ticket.error or Lost(ticket.describe(f"the lock was lost: {why}"))
                ticket.lost.set()
            else:
                ticket.error = Closed(why)
            self._to_set += [ticket.decided, ticket.finished]
        self._tickets.clear()

    def _refuse_orders(self) -> None:
        """Is for after the stop, when orders touch nothing but their own tickets, and any thread may do this."""
        for order in _take_all(self._orders):
            order(0)
        for flag in _take_all(self._to_set):
            flag.set()

    # The loop.

    def _run(self, starter: int) -> None:
        # Signals must wake the main thread. But under gevent, this is that thread.
        if threading.get_native_id() != starter:
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        _running.add(self)
        try:
            while not self._why_stopping:
                self._turn()
            self._hang_up()
        except BaseException as error:
            self._abandon(f"the client's thread failed: {error!r}")
            if self._connection and self._connection.node.version >= 2:
                self._connection.send([(Op.DETACH, 0)])  # a close would say that the work is over
            raise
        else:
            _running.discard(self)
        finally:
            self.stopped.set()
            self._refuse_orders()

    def _turn(self) -> None:
        session = self._session
        for descriptor, _ in self._sleep():
            if descriptor == self._ear.fileno():
                self._ear.recv(4096)
            elif self._connection and descriptor == self._connection.socket.fileno():
                self._handle(self._connection, self._connection.receive())
        self._tell()
        for _ in range(len(self._orders)):  # no more, or busy callers could keep a lease from being renewed
            self._orders.popleft()(_clock.now())
        now = _clock.now()
        session.tick(now)
        if session.needs_dial():
            self._dial(now)
        else:
            self.dialer.cancel()
        self._write()
        if self._parting:
            self._part(now)
        self._tell()
        for flag in self._to_set:
            flag.set()
        self._to_set.clear()

    def _sleep(self) -> list[tuple[int, int]]:
        session, connection, greeting = self._session, self._connection, self.dialer.greeting
        watched = (connection, bool(connection and connection.unsent), greeting)
        if watched != self._watched:
            self._watched, self._poll = watched, select.poll()
            self._poll.register(self._ear, select.POLLIN)
            if connection:
                self._poll.register(connection.socket, select.POLLIN | (select.POLLOUT if connection.unsent else 0))
            if greeting:
                self._poll.register(greeting.socket, select.POLLIN)
        wake, now = session.wake(), _clock.now()
        if session.needs_dial():
            wake = min(wake, self.dialer.wake(session.held > 0, now))
        if wake >= NEVER and not self._parting:
            return self._poll.poll()
        return self._poll.poll(max(0, min(wake - now, _LONGEST_SLEEP)) / MILLISECOND)

    def _handle(self, connection: Connection, events: list[Event]) -> None:
        for event in events:
            self._session.handle(event, _clock.now())
        if connection.failure:
            self._leave(connection, connection.failure)

    def _write(self) -> None:
        connection, commands = self._connection, self._session.commands
        if connection and (commands or connection.unsent):
            connection.send(commands)
            commands.clear()

    def _tell(self) -> None:
        """Passes on what the session has settled."""
        for ticket in self._session.settled:
            if isinstance(ticket.error, Lost):
                ticket.lost.set()  # it stays until it is released, which the next holder waits for
            elif ticket.state is not HELD and ticket.state is not FINISHING:
                self._tickets.pop(ticket, None)
                self._to_set.append(ticket.finished)
            self._to_set.append(ticket.decided)
        self._session.settled.clear()

    # Connections.

    def _dial(self, now: int) -> None:
        try:
            found = self.dialer.advance(self._session.held > 0, now)
        except Error as error:
            if not self._connection:
                self._session.dial_failed(error, now)
            return
        if not found:
            return
        if self._connection and found.node.unfit:
            found.close()
            return
        if self._connection:
            self._leave(self._connection, "its member failed")
        self._connection = found
        self.dialer.note_use(found)
        self._session.connected(found.node, _clock.now())
        self._handle(found, found.early)

    def _leave(self, connection: Connection, why: str) -> None:
        """Ends the use of a connection, while the work under its locks goes on."""
        self._write()
        if connection.node.version >= 2:
            connection.send([(Op.DETACH, 0)])
        self._parting.append((connection, self._session.lease.gone))
        self._connection = None
        self._session.disconnected(why, _clock.now())

    def _part(self, now: int) -> None:
        """Closes what was left. An agent that has not had the detach takes that to mean that the work is over."""
        for parting in list(self._parting):
            connection, lease_end = parting
            connection.send()
            if now >= lease_end and not connection.unsent:
                connection.close()
                self._parting.remove(parting)

    def _hang_up(self) -> None:
        self.dialer.cancel()
        for connection, _ in self._parting:
            connection.close()
        if not self._connection:
            return
        poll, give_up_at = select.poll(), _clock.now() + _LAST_WRITE_WAIT
        poll.register(self._connection.socket, select.POLLOUT)
        while self._connection.unsent and _clock.now() < give_up_at:  # the last releases carry outcomes
            poll.poll(_LONGEST_SLEEP / MILLISECOND)
            self._connection.send()
        self._connection.close()


_running: set[Engine] = set()


@atexit.register
def _flush_all() -> None:
    """Lets the last releases out. A resumed lock would otherwise be kept for its lease."""
    for engine in list(_running):
        engine.flush()


def _take_all(queue: collections.deque[T]) -> Iterator[T]:
    """Empties a queue that other threads may be emptying too."""
    while True:
        try:
            yield queue.popleft()
        except IndexError:
            return
