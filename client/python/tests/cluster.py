"""Real agents on loopback. The binary is $TEST_RALOCK, or else built from this checkout."""

import atexit
import functools
import json
import os
import pathlib
import random
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
import threading
import time
import unittest
from concurrent.futures import Future

import ralock

REPOSITORY = pathlib.Path(__file__).resolve().parents[3]
PATIENCE = 30

# Nothing may point a test at a real cluster.
for variable in list(os.environ):
    if variable.startswith("RALOCK_") or variable == "NOTIFY_SOCKET":
        del os.environ[variable]


def temp_dir(on_cleanup):
    directory = tempfile.mkdtemp(prefix="ralock", dir="/tmp")  # $TMPDIR can be too long for a socket
    on_cleanup(shutil.rmtree, directory, ignore_errors=True)
    return directory


@functools.cache
def program():
    if os.environ.get("TEST_RALOCK"):
        return os.environ["TEST_RALOCK"]
    path = os.path.join(temp_dir(atexit.register), "ralock")
    subprocess.run(["go", "build", "-o", path, "."], cwd=REPOSITORY, check=True)
    return path


def eventually(what, condition):
    give_up_at = time.monotonic() + PATIENCE
    while not (result := condition()):
        if time.monotonic() > give_up_at:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.02)
    return result


def in_background(function, *args, **options):
    future = Future()

    def run():
        try:
            future.set_result(function(*args, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


_ports = iter(range(random.randrange(10000, 30000), 32768))


def free_address():
    """Its port is below those that the kernel hands out, so it stays free while its agent restarts."""
    for port in _ports:
        with socket.socket() as tcp, socket.socket(type=socket.SOCK_DGRAM) as udp:
            try:
                tcp.bind(("127.0.0.1", port))
                udp.bind(("127.0.0.1", port))
            except OSError:
                continue
            return f"127.0.0.1:{port}"


class Agent:
    def __init__(self, directory, name, flags):
        base = os.path.join(directory, name)
        self.name, self.socket, self.log = name, base + ".sock", base + ".log"
        self.flags = ["--name", name, "--data-dir", base, "--socket", self.socket, *flags]
        self.start()

    def start(self):
        with open(self.log, "a") as log:
            self.process = subprocess.Popen([program(), "agent", *self.flags], stdout=log, stderr=log)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def freeze(self):
        self.process.send_signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def thaw(self):
        self.process.send_signal(signal.SIGCONT)

    def run(self, *args):
        environment = {**os.environ, "RALOCK_SOCKET": self.socket}
        return subprocess.run([program(), *args], env=environment, capture_output=True, text=True, timeout=PATIENCE)

    def ask(self, *args):
        return json.loads(self.run(args[0], "--json", *args[1:]).stdout or "{}")

    def await_ready(self, members):
        def is_ready():
            if self.process.poll() is not None:
                raise AssertionError(f"{self.name} has exited:\n{pathlib.Path(self.log).read_text()}")
            status = self.ask("status")
            return status.get("ready") and status["active"] == members

        eventually(f"{self.name} to be ready", is_ready)

    def holders(self, name):
        return [holder for lock in self.ask("locks", name)["locks"] for holder in lock["holders"]]

    def await_waiters(self, name, count):
        def waiters():
            return sum(len(lock["waiters"]) for lock in self.ask("locks", name)["locks"])

        eventually(f"{count} to wait for {name}", lambda: waiters() == count)


class Cluster:
    def __init__(self, on_cleanup, size=3, lease="5s"):
        self.on_cleanup, self.directory = on_cleanup, temp_dir(on_cleanup)
        self.key = self._keygen("cluster.key")
        addresses = [free_address() for _ in range(size)]
        self.join = ",".join(addresses)
        flags = ["--key-file", self.key, "--bootstrap-expect", str(size), "--lease", lease]
        self.members = [self._start(f"n{i}", "--bind", address, *flags) for i, address in enumerate(addresses)]
        for member in self.members:
            member.await_ready(size)

    def client_agent(self, *key_flags):
        key = self._keygen("client.pem", "--client", "test", "--key-file", self.key, *key_flags)
        agent = self._start("guest", "--role", "client", "--key-file", key)
        agent.await_ready(len(self.members))
        return agent

    def _start(self, name, *flags):
        agent = Agent(self.directory, name, ["--join", self.join, *flags])
        self.on_cleanup(agent.kill)
        return agent

    def _keygen(self, name, *flags):
        path = pathlib.Path(self.directory, name)
        path.touch(0o600)
        path.write_bytes(subprocess.check_output([program(), "keygen", *flags]))
        return str(path)


@functools.cache
def shared_cluster():
    """Is for the tests that harm no agent."""
    return Cluster(atexit.register)


class Script:
    """Another Python process, in which `client` is a client of an agent and say prints a line."""

    def __init__(self, test, agent, code):
        prelude = textwrap.dedent("""
            import os, signal, sys, time, warnings, ralock
            warnings.filterwarnings("ignore", ".*use of fork")
            signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits SIG_IGN
            client = ralock.Client()
            def say(*words): os.write(1, (" ".join(map(str, words)) + "\\n").encode())
        """)
        package = os.path.dirname(os.path.dirname(ralock.__file__))
        path = os.pathsep.join([package, os.environ.get("PYTHONPATH", package)])
        self.process = subprocess.Popen(
            [sys.executable, "-c", prelude + textwrap.dedent(code)],
            env={**os.environ, "RALOCK_SOCKET": agent.socket, "PYTHONPATH": path},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0,
        )
        test.addCleanup(self._end)

    def line(self):
        if not select.select([self.process.stdout], [], [], PATIENCE)[0]:
            raise AssertionError("the script says nothing")
        return self.process.stdout.readline().decode().strip()

    def go_on(self):
        self.process.stdin.write(b"\n")

    def _end(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()  # which ends any child that reads it
        self.process.stdout.close()


class TestCase(unittest.TestCase):
    def client(self, agent):
        client = ralock.Client(agent.socket)
        self.addCleanup(client.close)
        return client

    def assertBusy(self, client, *names, **options):
        with self.assertRaises(ralock.Busy):
            client.lock(*names, blocking=False, **options)

    def assertFree(self, client, *names, **options):
        client.lock(*names, timeout=PATIENCE, **options).release()


class SharedClusterCase(TestCase):
    """Has clients a and b of two members, and a name of its own."""

    def setUp(self):
        self.agent, other, _ = shared_cluster().members
        self.a, self.b = self.client(self.agent), self.client(other)
        self.name = self.id()
