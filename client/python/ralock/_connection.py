"""Connections to the agent, and the search for one. Nothing here blocks."""

from __future__ import annotations

import contextlib
import os
import random
import socket
import sys
from collections.abc import Iterable

from . import _fork
from ._clock import MILLISECOND, NEVER, SECOND
from ._errors import Denied, Error, Unavailable
from ._find import find
from ._request import MAX_PROGRAM
from ._wire import VERSION, Codec, Command, Event, Kind, Malformed, Node, Op

_HELLO_WAIT = 6 * SECOND  # longer than a client agent looks for a member
_SHORTEST_PAUSE = 20 * MILLISECOND
_READ_SIZE = 64 << 10


class Connection:
    def __init__(self, path: str, version: int) -> None:
        """Connects and says hello."""
        self.node = Node()  # as it was at the welcome
        self.early: list[Event] = []  # that came along with the welcome
        self.unsent = bytearray()
        self.failure = ""  # why no more can be read
        self._farewell = "the agent went away"
        self._codec = Codec()
        self.socket = _fork.unix_socket()
        try:
            self.socket.connect(path)
        except OSError:
            self.close()
            raise
        hello: Command = (Op.HELLO, version, _program_name())
        if version >= 2:
            hello += (os.getpid(),)
        # Only a direct connection can carry its own descriptor. The agent then knows that its end
        # is this process's. A refusal can close it before the hello is written; the read tells.
        with contextlib.suppress(OSError):
            socket.send_fds(self.socket, [self._codec.encode(hello)], [self.socket.fileno()])

    def send(self, commands: Iterable[Command] = ()) -> None:
        """Writes as much as the socket takes, of these commands and earlier ones."""
        for command in commands:
            self.unsent += self._codec.encode(command)
        if not self.unsent:
            return
        try:
            del self.unsent[:self.socket.send(self.unsent)]
        except ConnectionError:  # reading will tell why
            self.unsent.clear()
        except OSError:  # there is no room just now
            pass

    def receive(self) -> list[Event]:
        """Returns the events that have arrived, or sets failure."""
        try:
            data = self.socket.recv(_READ_SIZE)
            events = self._codec.decode(data)
        except BlockingIOError:
            return []
        except ConnectionError:
            data, events = b"", []
        except (OSError, Malformed) as error:
            self.failure = str(error)
            return []
        if not data:
            self.failure = self._farewell
        for event in events:
            if event[1] == 0 and isinstance(event[2], str):
                self._farewell = event[2] or self._farewell
        return events

    def close(self) -> None:
        _fork.close(self.socket)


class Dialer:
    """Makes a client's connections, one at a time, in the newest version that the agent speaks."""

    def __init__(self, path: str | None) -> None:
        self.path = path  # once an agent has answered there, no other is looked for
        self.greeting: Connection | None = None  # awaits its welcome
        self._trying = ""
        self._version = VERSION
        self._give_up_at = NEVER  # on the dial that is under way
        self._dialed_at = -NEVER
        self._failures = 0  # since the last connection that was used
        self._remote = False
        self._jitter = random.Random()  # the program's own sequence stays undisturbed
        self._share = 1.0  # of the pause

    def wake(self, holding: bool, now: int) -> int:
        """Returns when advance is next due, unless the greeting can be read before."""
        if self.greeting:
            return self._give_up_at
        if self._give_up_at != NEVER:
            return now + _SHORTEST_PAUSE
        # A holder has only what is left of its lease. But a remote dial costs a member a handshake.
        if self._remote:
            longest = 250 * MILLISECOND if holding else SECOND
        else:
            longest = _SHORTEST_PAUSE if holding else 100 * MILLISECOND
        return self._dialed_at + int(self._share * min(_SHORTEST_PAUSE << min(self._failures, 10), longest))

    def advance(self, holding: bool, now: int) -> Connection | None:
        """Returns a connection that has been welcomed, if there is one yet. Raises why a dial has failed."""
        if self._give_up_at == NEVER:
            if now < self.wake(holding, now):
                return None
            self._give_up_at, self._version = now + _HELLO_WAIT, VERSION
        try:
            connection = self._greet()
            if not connection and now >= self._give_up_at:
                raise Unavailable(f"the agent at {self._trying} is not answering; is it frozen?")
        except Error:
            self._end_dial(now)
            raise
        if connection:
            self.greeting = None
            self._end_dial(now)
        return connection

    def note_use(self, connection: Connection) -> None:
        self.path, self._failures, self._remote = self._trying, 0, connection.node.remote

    def cancel(self) -> None:
        self._hang_up()
        self._give_up_at = NEVER

    def _end_dial(self, now: int) -> None:
        self.cancel()
        self._dialed_at, self._share = now, self._jitter.uniform(0.75, 1)
        self._failures += 1

    def _hang_up(self) -> None:
        if self.greeting:
            self.greeting.close()
            self.greeting = None

    def _greet(self) -> Connection | None:
        connection = self.greeting or self._connect()
        if not connection:
            return None
        events = connection.receive()
        if connection.failure:
            raise Unavailable(f"{self._trying} did not answer as a ralock agent: {connection.failure}")
        if not events:
            return None
        kind, _, text, *standing = events[0]
        if kind == Kind.WELCOME:
            connection.node, connection.early = Node(self._version, *standing), events[1:]
            return connection
        if kind == Kind.DENIED:
            raise Denied(text)
        if kind == Kind.UNAVAILABLE:
            raise Unavailable(f"the client agent cannot reach the cluster: {text}")
        if self._version == 1:
            raise Unavailable(f"the agent at {self._trying} refused the connection: {text}")
        self._hang_up()
        self._version -= 1  # an agent runs on while its package is upgraded
        return self._greet()

    def _connect(self) -> Connection | None:
        path = self._trying
        try:
            path = self._trying = self.path or find()
            self.greeting = Connection(path, self._version)
        except BlockingIOError:  # a burst of clients has filled the listen queue
            return None
        except (FileNotFoundError, ConnectionRefusedError):
            raise Unavailable(
                f"no agent is listening at {path}; start one with `ralock agent`, or name its socket with RALOCK_SOCKET"
            ) from None
        except PermissionError:
            raise Unavailable(
                f"permission denied on {path}: it is for the agent's user and the agent's --socket-group"
            ) from None
        except OSError as error:
            raise Unavailable(f"cannot connect to {path or 'an agent'}: {error}") from None
        return self.greeting


def _program_name() -> str:
    script = sys.argv[0] if sys.argv else ""
    if os.path.basename(script) == "__main__.py":
        script = os.path.dirname(script)
    name = "python" if script in ("", "-", "-c", "-m") else os.path.basename(script)
    return name.encode(errors="replace")[:MAX_PROGRAM].decode(errors="ignore")
