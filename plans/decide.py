"""`decide`: from a command to its events, with all that follows from them. Pure.

A command says what it changes. What the plan's policy makes of that is worked out here, once for all commands: verdicts
that go without saying, the end of the plan, who gets which task, and who must be told.
"""

from dataclasses import dataclass, field
from typing import ClassVar, Literal

from ..base.errors import NotFound, Refused
from ..harness.api.types import PLAN_REQUEST_PREFIX
from . import duties, scopes
from .events import (
    Closed,
    Event,
    LeaseCut,
    LeaseGranted,
    MessageQueued,
    MessageSettled,
    ReviewBased,
    SeatBound,
    SeatTold,
    TaskAssigned,
    VerdictGiven,
    apply,
)
from .model import Lease, Message, Outcome, Plan, Role, Seat, Task, Verdict

SEAT_CHATS = "dshd-seat-"
"""The ids of the chats that dshd opens for seats start with this, and go on with what the chat is for."""


@dataclass(frozen=True)
class Actor:
    kind: Literal["chat", "operator", "dshd"]
    session: str | None = None

    def __str__(self) -> str:
        return self.session or self.kind


OPERATOR, DSHD = Actor("operator"), Actor("dshd")


@dataclass
class Decision:
    """The events so far, and the plan as they leave it."""

    plan: Plan
    actor: Actor
    now: float
    events: list[Event] = field(default_factory=list[Event])
    informed: set[str] = field(default_factory=set[str])
    """The seats that learn their duty from the command's answer, and so need no message."""

    @property
    def seat(self) -> Seat:
        """The actor's."""
        seat = self.plan.seat_of(self.actor.session)
        assert seat
        return seat

    def emit(self, *events: Event) -> None:
        for event in events:
            self.events.append(event)
            self.plan = apply(self.plan, event, self.now)

    def task(self, wanted: str) -> Task:
        if wanted not in self.plan.tasks:
            raise NotFound(
                f"cannot find the task {wanted!r} in plan {self.plan.id}: it has {', '.join(self.plan.tasks)}"
            )
        return self.plan.tasks[wanted]

    def lease(self, task: Task, seat: Seat, baseline: str | None = None) -> None:
        token = f"{self.plan.key[:4]}-{self.plan.seq}"
        lease = Lease(token=token, seat=seat.name, session=seat.session, since=self.now, baseline=baseline)
        self.emit(LeaseGranted(task=task.id, lease=lease))

    def send(self, seat: Seat, text: str, *, urgent: bool = False) -> None:
        """A seat has one message on its way at most. The newer replaces the older."""
        self.withdraw(seat)
        if seat.session:
            name = f"{PLAN_REQUEST_PREFIX}{self.plan.key}-{self.plan.seq}"
            self.emit(MessageQueued(message=Message(id=name, seat=seat.name, text=f"[dshd] {text}", urgent=urgent)))

    def withdraw(self, seat: Seat) -> None:
        if message := self.plan.message_for(seat):
            self.emit(MessageSettled(id=message.id, was_delivered=False))

    def void_review(self) -> None:
        if self.plan.basis:
            self.emit(ReviewBased(basis=None))

    def close(self, outcome: Outcome, summary: str = "") -> None:
        self.emit(*(LeaseCut(task=task.id, why=outcome) for task in self.plan.tasks.values() if task.lease))
        self.emit(*(TaskAssigned(task=task.id, seat=None) for task in self.plan.tasks.values() if task.assignee))
        self.emit(Closed(outcome=outcome, summary=summary))
        _tell(self)
        if self.plan.planner.session != self.actor.session and outcome != "cancelled":
            self.send(self.plan.planner, duties.ending(self.plan))


class Command:
    VERB: ClassVar[str]
    """For "cannot …"."""
    BY: ClassVar[tuple[Role | Literal["operator", "dshd"], ...]] = ("dshd",)
    WHILE: ClassVar[Literal["active", "open", "ever"]] = "open"
    """A hold keeps new work from starting. Work that is under way may still be handed in."""

    def is_repeat(self, plan: Plan) -> bool:
        """An answer can be lost in a crash, so a second try changes nothing and is no error."""
        return False

    def run(self, decision: Decision) -> None:
        raise NotImplementedError


def decide(plan: Plan, actor: Actor, command: Command, now: float) -> Decision:
    """Raises `Refused`, and then nothing has happened."""
    seat = plan.seat_of(actor.session) if actor.kind != "dshd" else None
    if not {actor.kind, *(seat.roles if seat else ())} & set(command.BY):
        allowed = " or ".join(f"the {each}" for each in command.BY if each != "dshd")
        raise Refused(f"cannot {command.VERB}: in plan {plan.id} only {allowed or 'dshd'} may")
    decision = Decision(plan, actor, now)
    if command.is_repeat(plan):
        return decision
    if plan.outcome and command.WHILE != "ever":
        raise Refused(f"cannot {command.VERB}: plan {plan.id} has ended as {plan.outcome}")
    if plan.hold and command.WHILE == "active":
        raise Refused(f"cannot {command.VERB}: plan {plan.id} is on hold, because {plan.hold}. End your turn")
    command.run(decision)
    if seat and seat.session:
        decision.informed.add(seat.name)
    settle(decision)
    if decision.plan.hold and not plan.hold:
        _tell_of_hold(decision)
    return decision


def settle(decision: Decision) -> None:
    if decision.plan.policy.review == "automatic":
        for task in list(decision.plan.tasks.values()):
            if task.awaits_verdict:
                decision.emit(VerdictGiven(task=task.id, verdict=Verdict(passed=task.meets_needs)))
    if not decision.plan.outcome and (outcome := _outcome(decision.plan)):
        decision.close(outcome)
    if decision.plan.is_active:
        _dispatch(decision)
    _tell(decision)


def chat_for(plan: Plan, purpose: str) -> str:
    return f"{SEAT_CHATS}{purpose}-{plan.key}-{plan.seq}"


def _outcome(plan: Plan) -> Outcome | None:
    states = {plan.state_of(task) for task in plan.tasks.values()}
    if plan.policy.on_failure == "halt":
        return "failed" if "failed" in states else "completed" if plan.has_passed else None
    if plan.policy.on_failure == "skip" and states <= {"succeeded", "failed", "skipped"}:
        return "completed" if plan.has_passed else "partial" if "succeeded" in states else "failed"
    return None


def _dispatch(decision: Decision) -> None:
    how = decision.plan.policy.dispatch
    for task in _longest_chain_first(decision.plan) if how == "to a seat each" else decision.plan.ready:
        plan = decision.plan
        busy = {each.cut.seat if each.cut else each.assignee for each in plan.tasks.values()} - {None}
        if how == "never" or len(busy) >= plan.charter.concurrency:
            return
        if task.assignee or _would_clash(plan, task):
            continue
        if how == "to a seat each":
            name = f"worker {task.id}"
            seat = Seat(name=name, roles=("executor",), session=chat_for(plan, "worker"), generation=task.attempts + 1)
            decision.emit(SeatBound(seat=seat))
            decision.lease(task, seat)
        elif free := [seat.name for seat in plan.seats_in("executor") if seat.name not in busy]:
            decision.emit(TaskAssigned(task=task.id, seat=min(free, key=lambda name: name == task.lost_by)))


def _would_clash(plan: Plan, task: Task) -> bool:
    """Tasks that share files need one another, but a repair can bring the earlier back beside the later."""
    others = (each for each in plan.tasks.values() if (each.assignee or each.cut) and plan.policy.guards_workspace)
    return any(scopes.overlap(task.order.writes, each.order.writes) for each in others)


def _longest_chain_first(plan: Plan) -> list[Task]:
    """No duration is known ahead, so the task with the most steps behind it is the best guess at the critical path."""
    steps: dict[str, int] = {}

    def steps_after(name: str) -> int:
        if name not in steps:
            later = (task.id for task in plan.tasks.values() if name in task.order.needs)
            steps[name] = 1 + max(map(steps_after, later), default=0)
        return steps[name]

    return sorted(plan.ready, key=lambda task: -steps_after(task.id))


def _tell_of_hold(decision: Decision) -> None:
    """A person may be watching only the planner's chat. Not if it knows, or if it is the one that cannot go on."""
    plan, planner = decision.plan, decision.plan.planner
    was_owing = any(isinstance(each, SeatTold) and each.seat == planner.name for each in decision.events)
    if decision.actor != OPERATOR and not (
        was_owing or planner.name in decision.informed or plan.charter.kind == "board"
    ):
        how = f"Tell the user: `dshd ctl plan resume {plan.id}` has it go on, and `plan cancel` ends it."
        decision.send(planner, f"Plan {plan.id} is on hold, because {plan.hold}. {how}")


def _tell(decision: Decision) -> None:
    for seat in decision.plan.seats.values():
        duty = duties.duty_of(decision.plan, seat)
        key = duty.key if duty else None
        if key != decision.plan.told.get(seat.name):
            decision.emit(SeatTold(seat=seat.name, duty=key))
            if duty and seat.name not in decision.informed:
                decision.send(seat, duties.words_for(decision.plan, seat))
            else:
                decision.withdraw(seat)
        elif duty and seat.name in decision.informed:
            decision.withdraw(seat)  # it is at work, and the answer tells it where things stand
