"""Finding an agent, and agents that are absent, old or broken."""

import hashlib
import os
import random
import socket
import unittest
from unittest import mock

import msgpack

import ralock
from ralock._find import Places
from ralock._wire import Codec, Kind, Malformed, Op

from .cluster import PATIENCE, in_background, temp_dir


def frame(*values):
    body = b"".join(map(msgpack.packb, values))
    return len(body).to_bytes(4, "big") + body


class Peer:
    """The agent's end of a connection."""

    def __init__(self, test, listener):
        self.socket, _ = listener.accept()
        self.socket.settimeout(PATIENCE)
        test.addCleanup(self.socket.close)

    def read(self):
        values = msgpack.Unpacker()
        values.feed(self._bytes(int.from_bytes(self._bytes(4), "big")))
        command = list(values)
        return self.read() if command[0] == Op.RENEW else command

    def _bytes(self, size):
        data = b""
        while len(data) < size:
            data += self.socket.recv(size - len(data)) or self._hung_up()
        return data

    def _hung_up(self):
        raise EOFError

    def write(self, *values):
        self.socket.sendall(frame(*values))

    def grant(self):
        _, claim, now, *request = self.read()
        self.write(Kind.GRANTED, claim, 1, *[now + seconds * 10**9 for seconds in (100, 200, 300)])
        return request


class Case(unittest.TestCase):
    def setUp(self):
        self.directory = temp_dir(self.addCleanup)

    def listen(self, *parts):
        path = os.path.join(self.directory, *parts)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        listener = socket.socket(socket.AF_UNIX)
        self.addCleanup(listener.close)
        listener.bind(path)
        listener.listen()
        listener.settimeout(PATIENCE)
        return listener


class Finding(Case):
    def find(self, is_root=False, runtime_dir=""):
        here = self.directory
        return Places(f"{here}/system.sock", is_root, runtime_dir, f"{here}/login", f"{here}/tmp").find()

    def test_the_system_agent_is_the_default_and_roots_only_one(self):
        self.listen("tmp", "ralock.sock").close()
        self.assertEqual(self.find(), f"{self.directory}/system.sock")
        self.listen("login", "ralock", "ralock.sock")
        self.assertEqual(self.find(is_root=True), f"{self.directory}/system.sock")

    def test_a_users_agent_is_found_once_and_also_by_cron(self):
        runtime = self.listen("run", "ralock", "ralock.sock").getsockname()
        spare = self.listen("tmp", f"spare-{hashlib.sha256(runtime.encode()).hexdigest()[:12]}.sock").getsockname()
        self.assertEqual(self.find(runtime_dir=f"{self.directory}/run/"), runtime)
        self.assertEqual(self.find(), spare)

    def test_two_agents_are_not_guessed_between(self):
        self.listen("tmp", "ralock.sock")
        self.listen("system.sock")
        self.assertRaisesRegex(ralock.Unavailable, "agents at both", self.find)

    def test_another_users_directory_is_passed_over(self):
        self.listen("tmp", "ralock.sock")
        with mock.patch("os.geteuid", return_value=os.geteuid() + 1):
            self.assertEqual(self.find(), f"{self.directory}/system.sock")

    def test_servers_are_not_passed_over_for_a_local_agent(self):
        with mock.patch.dict(os.environ, RALOCK_SERVER="lock.invalid", RALOCK_SOCKET=f"{self.directory}/none"):
            self.assertRaisesRegex(ralock.Unavailable, "RALOCK_SERVER", ralock.Client().lock, "x")

    def test_without_an_agent_the_first_request_fails_at_once(self):
        for name, why in ("none", "no agent is listening at"), ("x" * 200, "too long"):
            self.assertRaisesRegex(ralock.Unavailable, why, ralock.Client(f"{self.directory}/{name}").lock, "x")


class Agents(Case):
    def setUp(self):
        super().setUp()
        self.listener = self.listen("agent.sock")
        self.client = ralock.Client(self.listener.getsockname())
        self.addCleanup(self.client.close)
        self.locking = in_background(self.client.lock, "x")

    def answer_hello(self, version, *answer):
        peer = Peer(self, self.listener)
        self.assertEqual(peer.read()[:2], [Op.HELLO, version])
        peer.write(*answer)
        return peer

    def welcome(self, remote=False, unfit=False):
        return self.answer_hello(2, Kind.WELCOME, 2, "", 7, remote, unfit)

    def test_version_1_gets_none_of_the_additions(self):
        self.answer_hello(2, Kind.REFUSED, 0, "too new")
        peer = self.answer_hello(1, Kind.WELCOME, 1, "")
        self.assertEqual(peer.grant(), ["x", False, 0, False, 0, False, "", 0])
        lock = self.locking.result(PATIENCE)
        self.assertRaisesRegex(ralock.Refused, "too old", self.client.lock, "y", "z")
        peer.socket.close()
        self.assertTrue(lock.lost.wait(PATIENCE))

    def test_a_refused_key_is_denied(self):
        self.answer_hello(2, Kind.DENIED, 0, "the key has expired")
        self.assertRaisesRegex(ralock.Denied, "expired", self.locking.result, PATIENCE)

    def test_another_kind_of_server(self):
        Peer(self, self.listener).socket.sendall(b"HTTP/1.1 400 Bad Request\r\n")
        self.assertRaisesRegex(ralock.Unavailable, "not answer as a ralock agent", self.locking.result, PATIENCE)

    def test_a_holder_detaches_from_a_broken_stream_and_does_not_close_it(self):
        peer = self.welcome()
        self.assertEqual(peer.read()[0], Op.ATTACH)
        peer.grant()
        lock = self.locking.result(PATIENCE)
        peer.write(Kind.RENEWED, 0, "soon")
        self.assertEqual(peer.read(), [Op.DETACH, 0])
        second = self.welcome()
        self.assertEqual([second.read()[0], second.read()[0]], [Op.ATTACH, Op.RESUME])
        peer.socket.setblocking(False)
        self.assertRaises(BlockingIOError, peer.socket.recv, 1)
        lock.check()

    def test_an_unfit_member_is_left_only_for_a_fit_one(self):
        first = self.welcome(remote=True, unfit=True)
        self.assertEqual([first.read()[0], first.read()[0]], [Op.ATTACH, Op.ACQUIRE])
        self.assertRaises(EOFError, self.welcome(remote=True, unfit=True).read)
        self.assertEqual(self.welcome(remote=True).read()[::2], [Op.ATTACH, 2])
        self.assertEqual(first.read(), [Op.DETACH, 0])


class Frames(unittest.TestCase):
    EVENTS = [[Kind.GRANTED, 1, 2**52, 1, 2**40, 2**41, 3], [Kind.BUSY, 2, "é" * 50_000], [Kind.RENEWED, 0, 1, 2, 3]]

    def test_frames_may_come_in_any_pieces(self):
        stream = b"".join(frame(*event) for event in self.EVENTS)
        for size in 3, 4096, len(stream):
            codec = Codec()
            pieces = [codec.decode(stream[at:at + size]) for at in range(0, len(stream), size)]
            self.assertEqual([event for events in pieces for event in events], self.EVENTS)

    def test_damaged_bytes_are_events_or_malformed(self):
        dice, malformed = random.Random(1), 0
        for _ in range(5000):
            data = bytearray(frame(*self.EVENTS[0]) + frame(Kind.BUSY, 2, "why"))
            for _ in range(dice.randint(1, 4)):
                data[dice.randrange(len(data))] = dice.randrange(256)
            try:
                for kind, claim, *_ in Codec().decode(bytes(data)):
                    self.assertEqual((type(kind), type(claim)), (int, int))
            except Malformed:
                malformed += 1
        self.assertGreater(malformed, 1000)
