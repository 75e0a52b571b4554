"""Agents that die, freeze or are cut off."""

import time

import ralock

from .cluster import PATIENCE, Cluster, Script, TestCase, eventually, in_background


class Faults(TestCase):
    def assertOutlastsItsLease(self, *locks):
        """Is for just after a fault. Only a lease from a new connection can move a deadline this far."""
        for lock, deadline in [(lock, lock.deadline) for lock in locks]:
            eventually("a new lease", lambda: lock.lost.is_set() or lock.deadline > deadline + 0.75)
            lock.check()

    def test_holders_and_waiters_outlive_their_agent(self):
        agent, peer, _ = Cluster(self.addCleanup).members
        client, other = self.client(agent), self.client(peer)
        plain, place = client.lock("plain"), client.lock("places", limit=1)
        job, finished = client.lock("job", "job2", once_per=366 * 86400), client.lock("finished", hold_on_failure=True)
        waiter = in_background(client.lock, "plain")
        peer.await_waiters("plain", 1)

        agent.kill()
        finishing = in_background(finished.release)
        agent.start()
        self.assertOutlastsItsLease(plain, place, job)
        finishing.result(PATIENCE)
        self.assertRaises(ralock.Error, other.lock, "places", limit=1, timeout=0)
        self.assertFalse(waiter.done())

        plain.release()
        job.release()
        with waiter.result(PATIENCE) as lock:
            self.assertGreater(lock.token, plain.token)
        self.assertFree(other, "finished")
        self.assertRaises(ralock.AlreadyDone, other.lock, "job", "job2", once_per=366 * 86400)
        place.release()

    def test_a_frozen_agents_holder_is_told_before_another_enters(self):
        agent, peer, _ = Cluster(self.addCleanup, lease="3s").members
        client = self.client(agent)
        lock = client.lock("x")
        successor = in_background(lambda: (self.client(peer).lock("x"), time.monotonic()))
        agent.freeze()
        attempts = [in_background(client.lock, "y", **options) for options in (dict(timeout=0), dict(blocking=False))]
        self.assertTrue(lock.lost.wait(PATIENCE))
        following, entered = successor.result(PATIENCE)
        self.assertLess(lock.deadline, entered)
        self.assertGreater(following.token, lock.token)
        for attempt in attempts:
            self.assertRaisesRegex(ralock.Unavailable, "not answering", attempt.result, PATIENCE)

        agent.thaw()
        self.assertRaises(ralock.Lost, lock.release)
        self.assertFree(client, "y")

    def test_the_loss_of_the_majority(self):
        agent, *others = Cluster(self.addCleanup, lease="3s").members
        client = self.client(agent)
        lock, job = client.lock("x"), client.lock("job", hold_on_failure=True)
        for other in others:
            other.kill()
        finishing = in_background(job.release)
        self.assertTrue(lock.lost.wait(PATIENCE))
        self.assertRaises(ralock.Lost, lock.release)
        self.assertRaises(ralock.Unavailable, client.lock, "y", timeout=0)
        with self.assertRaises(ralock.Unavailable) as caught:
            client.hold("z", timeout=0)
        self.assertIn(caught.exception.owner, str(caught.exception))
        self.assertRaises(ralock.Unrecorded, finishing.result, PATIENCE)

    def test_a_holder_that_has_starved_its_client_knows_at_once(self):
        agent, = Cluster(self.addCleanup, size=1, lease="3s").members
        script = Script(self, agent, """
            import ctypes
            sleep_with_the_gil = ctypes.PyDLL(None).sleep
            sys.setswitchinterval(60)  # so that the client's thread cannot be the first to notice
            lock = client.lock("x")
            sleep_with_the_gil(3)
            say(lock.lost.is_set())
        """)
        self.assertEqual(script.line(), "True")

    def test_behind_a_client_agent_a_holder_leaves_a_member_that_fails(self):
        for fault in "kill", "freeze":
            with self.subTest(fault):
                cluster = Cluster(self.addCleanup)
                client = self.client(cluster.client_agent())
                lock = client.lock("x")
                member, = [member for member in cluster.members if member.ask("status")["held"]]
                other = self.client(next(peer for peer in cluster.members if peer is not member))
                waiter = in_background(other.lock, "x")
                member.await_waiters("x", 1)
                getattr(member, fault)()
                self.assertOutlastsItsLease(lock)
                self.assertFalse(waiter.done())
                lock.release()
                self.assertGreater(waiter.result(PATIENCE).token, lock.token)

    def test_a_holder_outlives_its_client_agent_and_leaves_a_stopping_member(self):
        cluster = Cluster(self.addCleanup)
        guest = cluster.client_agent()
        with self.client(guest).lock("x") as lock:
            member, = [member for member in cluster.members if member.ask("status")["held"]]
            member.process.terminate()
            self.assertEqual(member.process.wait(PATIENCE), 0)
            self.assertOutlastsItsLease(lock)
            guest.kill()
            guest.start()
            self.assertOutlastsItsLease(lock)
            self.assertBusy(self.client(next(peer for peer in cluster.members if peer is not member)), "x")
