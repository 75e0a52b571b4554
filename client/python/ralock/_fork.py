"""Keeps a forked child apart from its parent's connections.

An agent frees a dead client's locks once every copy of its socket is closed, so a child that
kept one would keep the locks. It closes its copies, and writes nothing on them.
"""

from __future__ import annotations

import os
import socket
import threading
import weakref

guard = threading.RLock()
"""No fork takes place while this is held."""

_sockets: weakref.WeakSet[socket.socket] = weakref.WeakSet()
_forks = 0


def process() -> tuple[int, int]:
    """Tells this process from its ancestors. A pid may be used again, and C code may fork without the hooks."""
    return _forks, os.getpid()


def unix_socket() -> socket.socket:
    with guard:
        return _keep_from_children(socket.socket(socket.AF_UNIX))


def socket_pair() -> tuple[socket.socket, socket.socket]:
    with guard:
        one, other = socket.socketpair()
        return _keep_from_children(one), _keep_from_children(other)


def close(sock: socket.socket) -> None:
    with guard:  # Python forgets the descriptor before it closes it
        sock.close()


def _keep_from_children(sock: socket.socket) -> socket.socket:
    _sockets.add(sock)
    sock.setblocking(False)
    return sock


def _in_child() -> None:
    global _forks
    _forks += 1
    for sock in list(_sockets):
        sock.close()
    guard.release()


os.register_at_fork(before=guard.acquire, after_in_parent=guard.release, after_in_child=_in_child)
