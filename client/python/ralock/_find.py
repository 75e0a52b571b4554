"""Finds the agent's socket, by the same rules as the ralock command."""

from __future__ import annotations

import errno
import glob
import hashlib
import os
import socket
import sys
from typing import NamedTuple

from ._errors import Unavailable


class Places(NamedTuple):
    """Where agents listen by default, as one process sees it."""

    system: str
    is_root: bool  # root has no agent but the system's
    runtime_dir: str  # $XDG_RUNTIME_DIR, which cron does not set
    login_dir: str  # what a login usually sets it to
    temp_dir: str

    def find(self) -> str:
        """Refuses to guess between two agents, which may belong to different clusters."""
        found = [] if self.is_root else self._user_agents()
        if not found or _is_listening(self.system):
            found.append(self.system)
        if len(found) > 1:
            raise Unavailable(f"there are agents at both {found[0]} and {found[1]}; choose one with RALOCK_SOCKET")
        return found[0]

    def _user_agents(self) -> list[str]:
        # An agent in a runtime directory listens on a spare socket too, which outlasts a logout.
        runtime = os.path.normpath(os.path.join(self.runtime_dir or self.login_dir, "ralock", "ralock.sock"))
        spare = os.path.join(self.temp_dir, f"spare-{hashlib.sha256(os.fsencode(runtime)).hexdigest()[:12]}.sock")
        spares = [spare] if self.runtime_dir else sorted(glob.glob(os.path.join(self.temp_dir, "spare-*.sock")))
        found: list[str] = []
        for path in [runtime, os.path.join(self.temp_dir, "ralock.sock"), *spares]:
            is_same_agent = path == spare and runtime in found
            # Anyone can make a directory in /tmp, and pose as an agent there.
            if not is_same_agent and _is_own(os.path.dirname(path)) and _is_listening(path):
                found.append(path)
        return found


def find() -> str:
    if os.environ.get("RALOCK_SERVER"):  # commands would go there, and a local agent may be another cluster's
        raise Unavailable(
            "RALOCK_SERVER is set, but the Python client needs a local agent; "
            "run `ralock agent --role client`, and unset it or pass the socket to the client"
        )
    if os.environ.get("RALOCK_SOCKET"):
        return os.path.abspath(os.environ["RALOCK_SOCKET"])
    uid = os.geteuid()
    system = "/var/run/ralock/ralock.sock" if sys.platform == "darwin" else "/run/ralock/ralock.sock"
    runtime_dir = os.environ.get("XDG_RUNTIME_DIR", "")
    return Places(system, uid == 0, runtime_dir, f"/run/user/{uid}", f"/tmp/ralock-{uid}").find()


def _is_own(directory: str) -> bool:
    try:
        return os.lstat(directory).st_uid == os.geteuid()
    except OSError:
        return False


def _is_listening(path: str) -> bool:
    """Tells a live agent, even one that is closed to this user, from a file that was left behind."""
    with socket.socket(socket.AF_UNIX) as probe:
        probe.setblocking(False)
        try:
            return probe.connect_ex(path) in (0, errno.EACCES, errno.EPERM, errno.EAGAIN)
        except OSError:  # the path is too long
            return False
