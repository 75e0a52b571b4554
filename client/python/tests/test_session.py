"""The rules that a real cluster seldom puts to the test, as transcripts. Times are in milliseconds."""

import unittest

import ralock
from ralock._clock import MILLISECOND as MS, NEVER
from ralock._request import Request
from ralock._session import ENDED, FINISHING, GRANTED, HELD, WAITING, Claim, Session
from ralock._wire import Kind, Node, Op, Outcome

SECRET, CLUSTER, TOKEN = 99, 7, 41
LOCAL, REMOTE, OLD = Node(2, CLUSTER), Node(2, CLUSTER, remote=True), Node(1)


def lease(asked, stop=3750):
    return [(asked + 250) * MS, (asked + stop) * MS, (asked + stop + 1000) * MS]


class Rules(unittest.TestCase):
    def ask(self, node=LOCAL, expire_at=NEVER, **options):
        self.session, self.claim = Session(SECRET), Claim(Op.ACQUIRE, Request(("x",), **options), expire_at)
        self.session.connected(node, 0)
        self.session.acquire(self.claim, 0)
        self.sent()

    def hold(self, node=LOCAL, **options):
        self.ask(node, **options)
        self.grant(asked=0, now=1)
        self.assertIs(self.claim.state, HELD)

    def grant(self, asked, now, **options):
        self.session.handle([Kind.GRANTED, self.claim.id, TOKEN, *lease(asked, **options)], now * MS)

    def renewed(self, asked, now):
        self.session.handle([Kind.RENEWED, 0, *lease(asked)], now * MS)

    def reconnect(self, now, node=LOCAL):
        self.session.disconnected("the agent went away", now * MS)
        self.session.connected(node, now * MS)

    def sent(self):
        commands, self.session.commands = self.session.commands, []
        return commands

    def ops(self):
        return [command[0] for command in self.sent()]

    def test_work_starts_only_on_a_fresh_lease(self):
        self.ask()
        self.grant(asked=0, now=250)
        self.assertIs(self.claim.state, GRANTED)
        self.session.tick(250 * MS)
        self.assertEqual(self.sent(), [(Op.RENEW, 0, 250 * MS)])
        self.renewed(asked=250, now=251)
        self.assertIs(self.claim.state, HELD)

    def test_work_does_not_start_after_the_stop(self):
        self.ask()
        self.grant(asked=0, now=100, stop=100)
        self.assertIs(self.claim.state, GRANTED)

    def test_a_lapse_is_final(self):
        self.hold()
        self.renewed(asked=3700, now=3750)
        self.assertIsInstance(self.claim.error, ralock.Lost)
        self.assertEqual(self.claim.deadline(), 4750 * MS)
        self.session.release(self.claim, Outcome.FAILED, 3800 * MS)
        self.assertEqual(self.sent(), [(Op.RELEASE, 1, Outcome.FAILED, True)])

    def test_a_loss_leaves_one_grace_and_no_more_than_the_lease(self):
        for grace, deadline in (0, 1100), (60_000, 60_100):
            self.hold(grace=grace * MS)
            self.session.handle([Kind.LOST, 1, "broken"], 100 * MS)
            self.renewed(asked=200, now=200)
            self.assertEqual(self.claim.deadline(), deadline * MS)

    def test_a_grant_that_is_lost_unseen_goes_back_in_line(self):
        self.ask()
        self.grant(asked=0, now=900)
        self.session.handle([Kind.LOST, 1, "broken"], 901 * MS)
        release, acquire = self.sent()
        self.assertEqual((release, acquire[:2]), ((Op.RELEASE, 1, Outcome.UNUSED), (Op.ACQUIRE, 2)))
        self.assertEqual((self.claim.state, self.session.settled), (WAITING, []))

    def test_a_copy_is_freed_only_once_its_holder_is_under_the_new_lease(self):
        self.hold()
        self.reconnect(1000)
        attach, resume = self.sent()
        self.assertEqual((attach, resume[-5:]), ((Op.ATTACH, SECRET, 2), (1, 999 * MS, CLUSTER, TOKEN, 0)))
        self.grant(asked=1000, now=1300, stop=1000)
        self.assertEqual((self.sent(), self.claim.deadline()), ([], 4750 * MS))
        self.session.handle([Kind.RENEWED, 0, *lease(1300, stop=1000)], 1301 * MS)
        self.assertEqual((self.sent(), self.claim.deadline()), ([(Op.MOVED, 1, False)], 3300 * MS))

    def test_a_new_lease_does_not_cover_a_lock_that_it_has_not_confirmed(self):
        self.hold()
        self.reconnect(1000)
        self.reconnect(2000)
        self.renewed(asked=3000, now=3000)
        self.assertEqual(self.session.wake(), 3750 * MS)
        self.grant(asked=3700, now=3750)
        self.assertIn("could not be resumed", str(self.claim.error))
        self.assertNotIn(Op.MOVED, self.ops())
        self.session.release(self.claim, Outcome.FAILED, 4000 * MS)
        self.assertEqual(self.ops(), [Op.RELEASE, Op.MOVED])

    def test_a_release_between_connections_frees_the_copy_on_the_next(self):
        self.hold()
        self.session.disconnected("", 10 * MS)
        self.session.release(self.claim, Outcome.DONE, 20 * MS)
        self.session.connected(LOCAL, 30 * MS)
        self.assertEqual(self.sent(), [(Op.ATTACH, SECRET, 2), (Op.MOVED, 1, False)])

    def test_a_waiter_asks_again_with_its_age_and_its_expiry(self):
        self.ask(expire_at=0)
        self.session.tick(0)
        self.reconnect(500)
        _, moved, acquire, expire = self.sent()
        self.assertEqual((moved, acquire[-2:], expire), ((Op.MOVED, 1, True), (1, 500 * MS), (Op.EXPIRE, 1)))

    def test_an_outcome_follows_its_receipt_and_has_two_leases(self):
        self.hold(hold_on_failure=True)
        self.session.release(self.claim, Outcome.DONE, 10 * MS)
        self.reconnect(20)
        self.assertEqual(self.ops(), [Op.ATTACH, Op.RESUME, Op.RELEASE])
        self.grant(asked=20, now=21)
        self.assertEqual((self.claim.state, self.session.wake()), (FINISHING, 10_010 * MS))
        self.session.tick(10_010 * MS)
        self.assertIsInstance(self.claim.error, ralock.Unrecorded)

    def test_version_1_cannot_resume(self):
        for first, second in (OLD, LOCAL), (LOCAL, OLD):
            self.hold(first)
            self.reconnect(10, second)
            self.assertIsInstance(self.claim.error, ralock.Lost)

    def test_only_a_remote_member_is_left_when_silent_or_unfit(self):
        for node in LOCAL, REMOTE:
            self.hold(node)
            self.session.tick(250 * MS)
            self.session.tick(1249 * MS)
            self.assertFalse(self.session.needs_dial())
            self.session.tick(1250 * MS)
            self.assertEqual(self.session.needs_dial(), node.remote)
            self.renewed(asked=250, now=1300)
            self.assertFalse(self.session.needs_dial())
            self.session.handle([Kind.STANDING, 0, CLUSTER, node.remote, True], 1301 * MS)
            self.assertEqual(self.session.needs_dial(), node.remote)

    def test_a_waiter_keeps_in_touch_with_a_remote_member(self):
        self.ask(REMOTE)
        self.session.tick(self.session.wake())
        self.assertEqual(self.sent(), [(Op.RENEW, 0, 250 * MS)])

    def test_a_waiter_gives_up_on_a_missing_agent(self):
        for is_try, patience in (False, 60_000), (True, 10_000):
            self.ask(is_try=is_try)
            self.session.disconnected("", 0)
            self.session.dial_failed(ralock.Unavailable("no agent"), patience * MS)
            self.assertIs(self.claim.state, WAITING)
            self.session.dial_failed(ralock.Unavailable("no agent"), patience * MS + 1)
            self.assertEqual((self.claim.state, str(self.claim.error)), (ENDED, "no agent"))

    def test_timeouts_that_never_come_take_no_room(self):
        self.ask()
        for _ in range(1000):
            claim = Claim(Op.ACQUIRE, Request(("y",)), expire_at=10**15)
            self.session.acquire(claim, 0)
            self.session.release(claim, Outcome.UNUSED, 0)
        self.assertLess(len(self.session._looks), 100)
