"""The client's rules, as a state machine with no I/O and no clock. It is the twin of Go's internal/lease.

One lease covers all the locks that a connection's agent has granted or confirmed:

- work starts only on a lease that is not yet due for renewal;
- once the clock passes a lease's stop, every lock under it is lost, whatever arrives later;
- the work under a lost lock must be over by the deadline known at that moment.

A holder outlives its connection. It works on under its former lease, which nothing renews, and
shows a receipt on each new connection. If that is confirmed in time, the holder switches to the
new lease, and only then has the earlier copies of its lock freed.
"""

from __future__ import annotations

import enum
import heapq
from typing import Generic, TypeVar

from ._clock import NEVER, SECOND
from ._errors import (
    AlreadyDone, Busy, Denied, Error, Exhausted, Lost, NotHeld, Refused, Unavailable, Unrecorded,
)
from ._request import Request
from ._wire import Command, Event, Kind, Node, Op, Outcome

ANSWER_WAIT = 5 * SECOND // 2  # for what an agent owes at once; above its time to call a peer silent
AGENT_WAIT = 60 * SECOND  # of a waiter that has no connection
AGENT_WAIT_OF_TRY = 10 * SECOND
_GRACES_IN_TWO_LEASES = 10

_ERRORS: dict[int, type[Error]] = {
    Kind.BUSY: Busy, Kind.UNAVAILABLE: Unavailable, Kind.DENIED: Denied, Kind.EXHAUSTED: Exhausted,
}


class State(enum.Enum):
    """WAITING -> GRANTED -> HELD -> FINISHING, if it has records -> ENDED

    Every state can lead to ENDED, and a grant that is lost before it is HELD goes back to WAITING.
    A request about a durable hold only ever waits.
    """

    WAITING = enum.auto()
    GRANTED = enum.auto()  # on a lease too old to start work on
    HELD = enum.auto()
    FINISHING = enum.auto()  # the work is over, and the lock is kept until its outcome is recorded
    ENDED = enum.auto()


WAITING, GRANTED, HELD, FINISHING, ENDED = State.WAITING, State.GRANTED, State.HELD, State.FINISHING, State.ENDED


class Lease:
    """What one connection has promised. Its times only grow."""

    stop = 0
    gone = 0


class Claim:
    """One request, from the client's side."""

    state = WAITING
    error: Error | None = None  # why it was refused or lost, or its outcome is unrecorded
    token = 0
    slot: int | None = None
    revision = (0, 0)  # of a durable hold
    left = 0  # until a durable hold expires, or 0

    id = 0
    asked_on = 0  # the latest attempt on which an agent was sent it
    expired = False
    probed_at = 0  # when a try last asked whether the agent is there
    look_at = NEVER  # when its wait next needs attention

    started = False  # it has been HELD
    lease = Lease()  # that covers it, once it is HELD
    lapsed = False
    gone = 0  # its deadline, once it is no longer HELD
    outcome = Outcome.DONE
    finish_by = NEVER

    # For asking again, on another connection.
    since = 0  # it was first asked for, or else granted
    since_attempt = 0
    cluster = 0
    has_copies = False  # on earlier connections
    why_resuming = ""

    def __init__(self, op: int, request: Request, expire_at: int = NEVER) -> None:
        self.op, self.request, self.expire_at = op, request, expire_at

    def deadline(self, told: int = NEVER) -> int:
        """When the work must be over. A grace of the request's own may outlast the lease, as its record does."""
        if self.state is not HELD:
            return self.gone
        lease = self.lease
        stop = lease.stop
        return min(told, stop) + (self.request.grace or lease.gone - stop)

    def describe(self, what: str) -> str:
        return f"{self.request.names[0]!r}: {what}"


C = TypeVar("C", bound=Claim)


class Session(Generic[C]):
    """One client's claims. After each event, the caller empties commands and settled, and looks at wake."""

    def __init__(self, secret: int) -> None:
        """The secret must be random and not 0, since it names the client's locks to every agent."""
        self.commands: list[Command] = []
        self.settled: list[C] = []  # have become HELD or ENDED, other than by release
        self.claims: dict[int, C] = {}  # that have not ended, oldest first
        self.held = 0
        self.node = Node()
        self.lease = Lease()

        self._secret = secret
        self._attempt = 0  # counts the connections
        self._last_id = 0
        self._granted: list[C] = []  # on a lease too old to go by, unless they have ended since
        self._resuming = 0  # of the held, those under a former lease
        self._strays: list[Command] = []  # MOVED for claims that ended while there was no connection
        self._due_at = NEVER  # the first stop of a former lease, or end of a wait for a record
        self._looks: list[tuple[int, int]] = []  # a heap of look_at and id, some out of date
        self._grace = SECOND  # of the latest lease, which tells the cluster's pace
        self._heard_at = self._disconnected_at = 0

        self._renew_at = 0  # for a holder
        self._probe_at = 0  # for a waiter at a remote member
        self._silent_at = NEVER  # when an unanswered question is overdue
        self._silent = False

    # The caller's requests.

    def acquire(self, claim: C, now: int) -> None:
        if not self.claims:
            self._probe_soon(now)
        self._last_id += 1
        claim.id, claim.state, claim.outcome = self._last_id, WAITING, Outcome.DONE
        claim.since, claim.since_attempt = now, 0
        self.claims[claim.id] = claim
        self._plan_look(claim, now)
        self._ask(claim, now)

    def release(self, claim: C, outcome: Outcome, now: int) -> None:
        """Ends a claim, or says that the work under a lost one has stopped.

        A held lock that has records is then FINISHING. Releasing it again gives that wait up.
        """
        self._check(now)
        if claim.state is not FINISHING:
            claim.outcome = outcome if claim.started else Outcome.UNUSED
        if claim.state is HELD and claim.request.is_recorded() and (self._is_resuming(claim) or self._can_resume()):
            self._leave_lease(claim)
            claim.gone, claim.finish_by = now, now + _GRACES_IN_TWO_LEASES * self._grace
            claim.state = FINISHING
            self._note_deadlines(claim)
            self._send_release(claim)
            return
        self._end(claim)
        self._send_release(claim)
        self._free_copies(claim)

    def _ask(self, claim: C, now: int) -> None:
        request = claim.request
        if not self.node.version:
            return
        if not self._can_resume() and request.version() > 1:
            self._settle(claim, Refused(claim.describe("the agent is too old for this; upgrade it and restart it")))
            return
        claim.asked_on = self._attempt
        if claim.op == Op.EXTEND:
            self._send(Op.EXTEND, claim.id, request.names[0], request.owner, request.ttl)
        elif claim.op == Op.END:
            self._send(Op.END, claim.id, request.names[0], request.owner, *claim.revision)
        elif claim.since_attempt and self._can_resume():
            self._send(Op.ACQUIRE, claim.id, now, *request.fields(whole=True), *_earlier(claim, now))
        else:
            claim.since_attempt = claim.since_attempt or self._attempt
            self._send(Op.ACQUIRE, claim.id, now, *request.fields(whole=False))
        if claim.expired:
            self._send(Op.EXPIRE, claim.id)

    def _send_release(self, claim: C) -> None:
        if claim.asked_on != self._attempt:
            return
        if claim.lapsed and self._can_resume():
            self._send(Op.RELEASE, claim.id, claim.outcome, True)
        else:
            self._send(Op.RELEASE, claim.id, claim.outcome)

    def _send(self, *command: int | str) -> None:
        if self.node.version:
            self.commands.append(command)

    # The agent's events.

    def handle(self, event: Event, now: int) -> None:
        self._check(now)  # a lapse is final, whatever comes after it
        self._heard_at = now
        kind = event[0]
        if kind == Kind.RENEWED:
            self._extend(event[2], event[3], event[4], now)
        elif kind == Kind.STANDING:
            self.node = self.node._replace(cluster=event[2], unfit=event[4])
        elif kind != Kind.WELCOME and event[1] in self.claims:
            self._handle_claim(self.claims[event[1]], kind, event, now)

    def _handle_claim(self, claim: C, kind: int, event: Event, now: int) -> None:
        if claim.state is FINISHING:
            if kind != Kind.GRANTED:  # of a receipt that its release has followed
                self._end_finishing(claim, None if kind == Kind.ENDED else event[2])
        elif kind == Kind.GRANTED:
            if claim.state is not HELD:
                claim.state, claim.token, claim.slot = GRANTED, event[2], _slot(event)
            self._granted.append(claim)
            self._extend(event[3], event[4], event[5], now)
        elif claim.state is HELD:
            self._lose(claim, event[2], now)
        elif kind == Kind.RECORDED and claim.op == Op.END:
            # Only the client may name the new revision. An agent that did so for a client
            # that has given up could end a later hold.
            claim.revision = (event[3], event[4])
            self._ask(claim, now)
        elif kind == Kind.RECORDED and claim.request.owner:
            claim.token, claim.left, claim.slot = event[2], event[5], _slot(event)
            self._settle(claim, None)
        elif kind == Kind.ENDED and claim.op == Op.END:
            self._settle(claim, None)
        elif kind == Kind.LOST and claim.op == Op.ACQUIRE:
            # The caller never saw this grant, so it goes on waiting.
            self.release(claim, Outcome.UNUSED, now)
            self.acquire(claim, now)
        else:
            self._settle(claim, _refusal(claim, kind, event[2]))

    def _extend(self, renew: int, stop: int, gone: int, now: int) -> None:
        """Takes a lease from the agent, and lets in the grants that it covers."""
        lease = self.lease
        lease.stop, lease.gone = max(lease.stop, stop), max(lease.gone, gone)
        if stop:
            self._grace = gone - stop
        self._renew_at, self._probe_at = renew, now + self._patience()
        self._silent_at, self._silent = NEVER, False
        if now >= renew or now >= lease.stop:  # after a long wait, the question that it counts from is old
            return
        for claim in self._granted:
            if claim.state is GRANTED:
                self._enter(claim, now)
            elif self._is_resuming(claim):
                self._switch_over(claim)
        self._granted.clear()

    def _enter(self, claim: C, now: int) -> None:
        claim.lease, claim.started = self.lease, True
        claim.since, claim.since_attempt, claim.cluster = now, self._attempt, self.node.cluster
        claim.state = HELD
        self.held += 1
        self.settled.append(claim)

    def _lose(self, claim: C, why: str, now: int) -> None:
        claim.gone = claim.deadline(told=now)
        self._settle(claim, Lost(claim.describe(f"the lock was lost: {why}")))

    def _end_finishing(self, claim: C, why_unrecorded: str | None) -> None:
        if why_unrecorded is None:
            self._settle(claim, None)
        else:
            self._settle(claim, Unrecorded(claim.describe(f"the outcome is unrecorded: {why_unrecorded}")))
        self._free_copies(claim)

    def _settle(self, claim: C, error: Error | None) -> None:
        claim.error = error
        self._end(claim)
        self.settled.append(claim)

    def _end(self, claim: C) -> None:
        self._leave_lease(claim)
        claim.state = ENDED
        self.claims.pop(claim.id, None)

    def _leave_lease(self, claim: C) -> None:
        if claim.state is HELD:
            self.held -= 1
            self._resuming -= claim.lease is not self.lease

    # Time.

    def wake(self) -> int:
        """Returns when tick is next due."""
        if not self.claims:
            return NEVER
        return min(
            self._due_at,
            self._next_question(),
            self._looks[0][0] if self._looks else NEVER,
            self.lease.stop if self.held > self._resuming else NEVER,
            self._silent_at if self.node.remote and not self._silent else NEVER,
        )

    def tick(self, now: int) -> None:
        self._check(now)
        while self._looks and self._looks[0][0] <= now:
            at, claim_id = heapq.heappop(self._looks)
            claim = self.claims.get(claim_id)
            if claim and claim.look_at == at and not claim.started:
                self._look(claim, now)
        self._silent = now >= self._silent_at
        if now >= self._next_question():
            self._silent_at = now + self._patience()
            self._send(Op.RENEW, 0, now)

    def _check(self, now: int) -> None:
        """Notices the end of a lease."""
        if now < self._due_at and (self.held == self._resuming or now < self.lease.stop):
            return
        self._due_at = NEVER
        for claim in list(self.claims.values()):
            if claim.state is HELD and now >= claim.lease.stop:
                claim.lapsed = True
                if self._is_resuming(claim):
                    self._lose(claim, f"{claim.why_resuming}, and it could not be resumed in time", now)
                else:
                    self._lose(claim, "its lease could not be renewed in time", now)
            elif now >= claim.finish_by:
                self._end_finishing(claim, "no answer came in time")
            else:
                self._note_deadlines(claim)

    def _note_deadlines(self, claim: C) -> None:
        self._due_at = min(self._due_at, claim.lease.stop if self._is_resuming(claim) else claim.finish_by)

    def _next_question(self) -> int:
        """A client of a remote member asks even while it only waits, so that each can tell that the other is there."""
        if self._silent_at != NEVER:
            return NEVER
        if self.held > self._resuming or self._granted:
            return self._renew_at
        return self._probe_at if self.node.remote and self.claims else NEVER

    def _patience(self) -> int:
        """How long a remote member may take to answer. It leaves a holder over half its lease for resuming."""
        return min(self._grace, SECOND)

    def _probe_soon(self, now: int) -> None:
        self._probe_at = now + self._patience() // 4

    # Waits that end.

    def _plan_look(self, claim: C, now: int) -> None:
        if claim.expired:
            claim.look_at = now + ANSWER_WAIT
        elif claim.request.is_try:
            claim.look_at = min(claim.expire_at, now + ANSWER_WAIT)
        else:
            claim.look_at = claim.expire_at
        if claim.look_at >= NEVER:
            return
        if len(self._looks) > 2 * len(self.claims) + 64:
            self._looks = sorted(look for look in self._looks if look[1] in self.claims)
        heapq.heappush(self._looks, (claim.look_at, claim.id))

    def _look(self, claim: C, now: int) -> None:
        """Has the agent settle a wait that has run out. It ends a try by itself, unless it is frozen."""
        if claim.expired or self.node.version and self._heard_at < claim.probed_at:
            self._give_up_wait(claim, Unavailable(claim.describe("the agent is not answering")), now)
            return
        if now >= claim.expire_at:
            claim.expired = True
            self._send(Op.EXPIRE, claim.id)
        else:
            claim.probed_at = now
            self._send(Op.RENEW, 0, now)
        self._plan_look(claim, now)

    def dial_failed(self, error: Error, now: int) -> None:
        """Ends the waits that have gone too long without an agent. Holders go on until their lease ends."""
        hopeless = not self._attempt or isinstance(error, Denied)
        for claim in list(self.claims.values()):
            patience = AGENT_WAIT_OF_TRY if claim.request.is_try else AGENT_WAIT
            waited = now - max(self._disconnected_at, claim.since)
            if claim.state is WAITING and (hopeless or claim.expired or waited > patience):
                self._give_up_wait(claim, type(error)(*error.args), now)

    def _give_up_wait(self, claim: C, error: Error, now: int) -> None:
        self.release(claim, Outcome.UNUSED, now)
        self._settle(claim, error)

    # Connections.

    def needs_dial(self) -> bool:
        """Whether to look for a connection. One that there is must be kept until a fit one is found."""
        node = self.node
        return bool(self.claims) and (not node.version or node.remote and (self._silent or node.unfit))

    def connected(self, node: Node, now: int) -> None:
        """Asks again for whatever is held or waited for."""
        self._check(now)
        self.node, self._heard_at = node, now
        self._attempt += 1
        self._probe_soon(now)
        if self._can_resume():
            self._send(Op.ATTACH, self._secret, self._attempt)
            self.commands += self._strays
        self._strays = []
        for claim in list(self.claims.values()):
            if claim.state is WAITING:
                self._free_copies(claim)
                self._ask(claim, now)
            elif not self._can_resume():
                self._give_up_lock(claim, "the agent that came back is too old to take it over", now)
            else:
                self._show_receipt(claim, now)
                if claim.state is FINISHING:  # its work is over, so it need not wait to be confirmed
                    self._send_release(claim)

    def disconnected(self, why: str, now: int) -> None:
        """Says that no more of the connection's events will be handled."""
        self._check(now)
        for claim in list(self.claims.values()):
            claim.has_copies = claim.has_copies or self._can_resume() and claim.op == Op.ACQUIRE
            if not claim.started:
                claim.state = WAITING
            elif not claim.has_copies:
                self._give_up_lock(claim, why, now)
            elif claim.state is HELD and not self._is_resuming(claim):
                claim.why_resuming = why
                self._due_at = min(self._due_at, claim.lease.stop)
        self.node, self.lease, self._resuming = Node(), Lease(), self.held
        self.commands, self._granted, self._disconnected_at = [], [], now
        self._renew_at, self._silent_at, self._silent = 0, NEVER, False

    def _give_up_lock(self, claim: C, why: str, now: int) -> None:
        if claim.state is FINISHING:
            self._end_finishing(claim, why)
        else:
            self._lose(claim, why, now)

    def _can_resume(self) -> bool:
        return self.node.version >= 2

    def _is_resuming(self, claim: C) -> bool:
        return claim.state is HELD and claim.lease is not self.lease

    def _show_receipt(self, claim: C, now: int) -> None:
        claim.asked_on = self._attempt
        receipt = (claim.cluster, claim.token, claim.slot or 0)
        self._send(Op.RESUME, claim.id, now, *claim.request.fields(whole=True), *_earlier(claim, now), *receipt)

    def _switch_over(self, claim: C) -> None:
        """The former lease is dropped even if it is the longer, since its copy is about to be freed."""
        claim.lease = self.lease
        self._resuming -= 1
        self._free_copies(claim)

    def _free_copies(self, claim: C) -> None:
        """Says that the client relies on nothing that a claim has on earlier connections."""
        if not claim.has_copies:
            return
        claim.has_copies = False
        moved = (Op.MOVED, claim.id, not claim.started or claim.outcome is Outcome.UNUSED)
        if self._can_resume():
            self._send(*moved)
        else:
            self._strays.append(moved)


def _earlier(claim: Claim, now: int) -> tuple[int, int]:
    return claim.since_attempt, max(0, now - claim.since)


def _slot(event: Event) -> int | None:
    return event[6] if len(event) > 6 else None


def _refusal(claim: Claim, kind: int, why: str) -> Error:
    if kind == Kind.SKIPPED:
        return AlreadyDone(claim.describe("already done in this period"))
    if kind == Kind.LOST:
        return NotHeld(claim.describe(f"{claim.request.owner!r} has no hold on it"))
    return _ERRORS.get(kind, Refused)(claim.describe(why))
