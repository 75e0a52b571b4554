"""Every kind of lock and hold, on a healthy cluster."""

import datetime
import os
import threading
import time
from unittest import mock

import ralock

from .cluster import PATIENCE, SharedClusterCase, eventually, in_background, shared_cluster

YEAR = datetime.timedelta(days=366)
NOON = datetime.datetime(2030, 1, 1, 12, tzinfo=datetime.timezone.utc)


class Locks(SharedClusterCase):
    def test_a_lock_excludes_and_tokens_grow(self):
        with self.a.lock(self.name, label="blue") as first:
            self.assertBusy(self.b, self.name)
            self.assertBusy(self.a, self.name)
            holder, = self.agent.holders(self.name)
            self.assertEqual((holder["token"], holder["label"], holder["pid"]), (first.token, "blue", os.getpid()))
            self.assertIsNone(first.slot)
        with self.b.lock(self.name) as second:
            self.assertGreater(second.token, first.token)
        self.assertFalse(first.lost.is_set())
        self.assertRaises(ralock.Lost, first.check)
        self.assertRaises(ralock.Lost, first.__enter__)

    def test_threads_exclude_each_other(self):
        inside, tokens = threading.Lock(), []

        def work(client):
            for _ in range(50):
                with client.lock(self.name) as lock:
                    self.assertTrue(inside.acquire(blocking=False))
                    time.sleep(0)
                    tokens.append(lock.token)
                    inside.release()

        for worker in [in_background(work, client) for client in [self.a, self.b] * 4]:
            worker.result(PATIENCE)
        self.assertEqual(tokens, sorted(set(tokens)))
        self.assertEqual(len(tokens), 400)

    def test_the_lease_is_renewed_and_a_long_wait_starts_on_a_fresh_one(self):
        with self.a.lock(self.name) as lock:
            waiter, deadline = in_background(self.b.lock, self.name), lock.deadline
            eventually("renewals", lambda: lock.deadline > deadline + 0.7)
            self.assertFalse(lock.lost.wait(0.01))
        with waiter.result(PATIENCE) as lock:
            self.assertGreater(lock.deadline, deadline + 0.3)

    def test_a_release_is_never_taken_for_a_loss(self):
        for _ in range(100):
            lock, stop = self.a.lock(self.name), threading.Event()

            def watch():
                while not stop.is_set() and not lock.lost.is_set():
                    time.sleep(0)

            watcher = in_background(watch)
            try:
                lock.release()
            finally:
                stop.set()
            watcher.result(PATIENCE)
            self.assertFalse(lock.lost.is_set())

    def test_shared(self):
        with self.a.lock(self.name, shared=True), self.b.lock(self.name, shared=True) as reader:
            self.assertEqual(reader.token, 0)
            self.assertBusy(self.a, self.name)

    def test_semaphore(self):
        with self.a.lock(self.name, limit=2) as one, self.b.lock(self.name, limit=2) as other:
            self.assertEqual({one.slot, other.slot}, {0, 1})
            self.assertBusy(self.a, self.name, limit=2)

    def test_a_set_is_all_or_none(self):
        names = [f"{self.name}/é{i}".ljust(700, "x") for i in range(256)]
        with self.a.lock(*names):
            self.assertBusy(self.b, self.name, names[-1])
            self.assertFree(self.b, self.name)

    def test_a_timeout_takes_a_free_lock_and_calls_a_held_one_busy(self):
        with self.a.lock(self.name, timeout=0):
            for timeout in 0, datetime.timedelta(milliseconds=50):
                self.assertRaises(ralock.Busy, self.b.lock, self.name, timeout=timeout)
            self.agent.await_waiters(self.name, 0)

    def test_a_broken_lock_is_lost_and_its_release_lets_the_next_in(self):
        with self.assertRaisesRegex(ralock.Lost, "operator"):
            with self.a.lock(self.name, program="test") as lock:
                breaking = in_background(self.agent.run, "break", self.name)
                self.assertTrue(lock.lost.wait(PATIENCE))
                self.assertLess(lock.deadline, time.monotonic() + 1.01)
                self.assertBusy(self.b, self.name)
        self.assertEqual(breaking.result(PATIENCE).returncode, 0)
        self.assertFree(self.b, self.name)

    def test_close_ends_locks_and_waits(self):
        lock, waiter = self.a.lock(self.name), in_background(self.a.lock, self.name)
        self.agent.await_waiters(self.name, 1)
        self.a.close()
        self.assertRaises(ralock.Closed, waiter.result, PATIENCE)
        self.assertRaises(ralock.Closed, self.a.lock, self.name)
        self.assertRaises(ralock.Lost, lock.release)
        self.assertFree(self.b, self.name)

    def test_a_client_lasts_as_long_as_its_locks_and_no_longer(self):
        before = set(threading.enumerate())
        with mock.patch.dict(os.environ, RALOCK_SOCKET=self.agent.socket):
            with ralock.Client().lock(self.name):
                thread, = set(threading.enumerate()) - before
                self.assertBusy(self.b, self.name)
        eventually("its thread to end", lambda: not thread.is_alive())

    def test_a_lock_that_is_dropped_stays_held(self):
        ralock.Client(self.agent.socket).lock(self.name)
        self.assertBusy(self.b, self.name)

    def test_bad_arguments_harm_no_other_lock(self):
        with self.a.lock(self.name) as lock:
            for names in [""], ["a\nb"], ["é" * 513], ["\udc80"], ["a", ""], ["a"] * 257, ["a" * 1024] * 200:
                self.assertRaises(ValueError, self.a.lock, *names)
            for options in (
                dict(limit=0), dict(limit=1025), dict(limit=2, shared=True), dict(timeout=-1), dict(grace=-1),
                dict(grace=float("nan")), dict(hold_at_least=float("inf")), dict(once_per=0.5), dict(attempts=2),
                dict(once_per=60, shared=True), dict(at=NOON), dict(label="x" * 257), dict(program="\x1b"),
            ):
                self.assertRaises(ValueError, self.a.lock, "x", **options)
            for options in dict(limit=1.5), dict(limit=True), dict(timeout="5s"), dict(label=None):
                self.assertRaises(TypeError, self.a.lock, "x", **options)
            self.assertRaises(TypeError, self.a.lock, ["a", "b"])
            self.assertRaises(ValueError, self.a.hold, "x", ttl=0)
            self.assertRaises(ValueError, self.a.hold, "x", owner="")
            self.assertRaises(TypeError, lock.release, True)
            self.assertFree(self.a, self.name + "2")


class Outcomes(SharedClusterCase):
    def fail_under(self, **options):
        with self.assertRaises(ZeroDivisionError), self.a.lock(self.name, **options):
            1 / 0

    def test_hold_on_failure(self):
        self.assertFree(self.a, self.name, hold_on_failure=True)
        self.a.lock(self.name, hold_on_failure=True).release(ralock.Outcome.UNUSED)
        self.fail_under(hold_on_failure=True, timeout=PATIENCE)
        self.assertBusy(self.b, self.name)
        self.assertEqual([holder["kept"] for holder in self.agent.holders(self.name)], ["hold-on-failure"])

    def test_hold_at_least(self):
        self.assertFree(self.a, self.name, hold_at_least=600)
        self.assertBusy(self.b, self.name)

    def test_a_grace_moves_the_deadline_and_ends_with_the_release(self):
        with self.a.lock(self.name, grace=600) as lock:
            self.assertGreater(lock.deadline, time.monotonic() + 590)
        self.assertFree(self.b, self.name)

    def test_a_period_has_its_attempts_until_one_succeeds(self):
        daily = dict(once_per=86400, attempts=2, at=NOON)
        self.fail_under(**daily)
        self.assertFree(self.b, self.name, **daily)
        self.assertRaises(ralock.AlreadyDone, self.a.lock, self.name, **daily)
        daily["at"] += datetime.timedelta(days=1)
        self.fail_under(**daily)
        self.fail_under(**daily)
        self.assertRaises(ralock.Exhausted, self.b.lock, self.name, **daily)

    def test_a_period_is_the_one_that_run_counts(self):
        self.assertEqual(self.agent.run("run", "--once-per", "366d", self.name, "true").returncode, 0)
        self.assertRaises(ralock.AlreadyDone, self.b.lock, self.name, once_per=YEAR)

    def test_a_program_is_in_the_history(self):
        self.fail_under(program="report")
        eventually("the run", lambda: [
            (run["command"], run["outcome"]) for run in self.agent.ask("history", self.name)
        ] == [("report", "failed")])


class Holds(SharedClusterCase):
    def test_a_hold_outlives_its_client(self):
        hold = self.a.hold(self.name, self.name + "2", ttl=600)
        self.a.close()
        self.assertBusy(self.b, self.name + "2")
        self.assertRaises(ralock.Busy, self.b.hold, self.name, blocking=False)
        self.assertEqual(self.b.hold(self.name, self.name + "2", owner=hold.owner, ttl=600).token, hold.token)
        renewed = self.b.renew(self.name, hold.owner, ttl=6000)
        self.assertGreater(renewed.expires, hold.expires + datetime.timedelta(hours=1))
        self.b.release(self.name, "another")
        self.assertBusy(self.b, self.name)
        self.b.release(self.name, hold.owner)
        self.assertFree(self.b, self.name, self.name + "2")
        with self.assertRaises(ralock.NotHeld) as caught:
            self.b.renew(self.name, hold.owner)
        self.assertEqual(caught.exception.owner, hold.owner)

    def test_a_place_that_never_expires(self):
        hold = self.a.hold(self.name, limit=1, owner="db1")
        self.assertEqual(hold, ralock.Hold(self.name, "db1", 0, 0, None))

    def test_a_key_confines_a_client_agent(self):
        guest = self.client(shared_cluster().client_agent("--prefix", self.name))
        self.assertFree(guest, self.name + "/inside")
        self.assertRaises(ralock.Denied, guest.lock, "outside")
        self.assertRaises(ralock.Denied, guest.release, self.name, self.a.hold(self.name).owner)
