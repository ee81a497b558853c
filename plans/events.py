"""What can happen to a plan, and `apply`, which is all that changes one. Pure. These are the stored format."""

from dataclasses import replace
from typing import Annotated, Any, Literal, assert_never

from pydantic import Field, JsonValue

from .model import (
    Basis,
    Charter,
    Check,
    Lease,
    Message,
    Order,
    Outcome,
    Plan,
    Report,
    Route,
    Seat,
    Task,
    Value,
    Verdict,
)

KEPT_CHECKPOINTS = KEPT_CHECKS = 10


class Created(Value):
    type: Literal["plan.created"] = "plan.created"
    id: int
    key: str
    charter: Charter


class Revised(Value):
    type: Literal["plan.revised"] = "plan.revised"
    charter: Charter | None = None
    notes: dict[str, JsonValue] = {}


class Held(Value):
    type: Literal["plan.held"] = "plan.held"
    reason: str


class Released(Value):
    """It goes on, with fresh budgets, also if it had ended."""

    type: Literal["plan.released"] = "plan.released"


class Closed(Value):
    type: Literal["plan.closed"] = "plan.closed"
    outcome: Outcome
    summary: str = ""


class SeatBound(Value):
    type: Literal["seat.bound"] = "seat.bound"
    seat: Seat
    replaces_a_loss: bool = False


class SeatRouted(Value):
    type: Literal["seat.routed"] = "seat.routed"
    seat: str
    route: Route


class SeatTold(Value):
    type: Literal["seat.told"] = "seat.told"
    seat: str
    duty: str | None


class SeatNudged(Value):
    type: Literal["seat.nudged"] = "seat.nudged"
    seat: str
    why: str
    is_its_fault: bool


class TaskAdded(Value):
    type: Literal["task.added"] = "task.added"
    order: Order


class TaskDropped(Value):
    type: Literal["task.dropped"] = "task.dropped"
    task: str


class TaskAssigned(Value):
    type: Literal["task.assigned"] = "task.assigned"
    task: str
    seat: str | None


class TaskReopened(Value):
    type: Literal["task.reopened"] = "task.reopened"
    task: str
    feedback: str
    repairs: int
    order: Order | None = None


class Quarantined(Value):
    """No files lifts it. Either way, whoever had the task has stopped writing."""

    type: Literal["task.quarantined"] = "task.quarantined"
    task: str
    files: tuple[str, ...]


class LeaseGranted(Value):
    type: Literal["lease.granted"] = "lease.granted"
    task: str
    lease: Lease


class LeaseCut(Value):
    type: Literal["lease.cut"] = "lease.cut"
    task: str
    why: str


class Checkpointed(Value):
    type: Literal["evidence.checkpoint"] = "evidence.checkpoint"
    task: str
    text: str


class Reported(Value):
    type: Literal["evidence.report"] = "evidence.report"
    task: str
    report: Report


class Checked(Value):
    type: Literal["evidence.check"] = "evidence.check"
    check: Check
    basis: Basis | None = None
    """With what the command itself has written."""


class Audited(Value):
    type: Literal["workspace.audited"] = "workspace.audited"
    fingerprint: str | None
    is_an_upset: bool = False


class ReviewBased(Value):
    """On another basis, or on none, every verdict so far is void."""

    type: Literal["review.based"] = "review.based"
    basis: Basis | None


class VerdictGiven(Value):
    type: Literal["verdict.given"] = "verdict.given"
    task: str
    verdict: Verdict


class MessageQueued(Value):
    type: Literal["message.queued"] = "message.queued"
    message: Message


class MessageSettled(Value):
    type: Literal["message.settled"] = "message.settled"
    id: str
    was_delivered: bool


OfPlan = Revised | Held | Released | Closed | Checked | Audited | ReviewBased | MessageQueued | MessageSettled
OfSeat = SeatBound | SeatRouted | SeatTold | SeatNudged
OfTask = TaskAssigned | TaskReopened | Quarantined | LeaseGranted | LeaseCut | Checkpointed | Reported | VerdictGiven
Event = Annotated[Created | OfPlan | OfSeat | OfTask | TaskAdded | TaskDropped, Field(discriminator="type")]


def apply(plan: Plan | None, event: Event, at: float) -> Plan:
    if isinstance(event, Created):
        return Plan(event.id, event.key, event.charter, created=at, updated=at, since=at)
    assert plan is not None
    return replace(plan, seq=plan.seq + 1, updated=at, **_changes(plan, event, at))


def _changes(plan: Plan, event: OfPlan | OfSeat | OfTask | TaskAdded | TaskDropped, at: float) -> dict[str, Any]:
    if isinstance(event, OfPlan):
        return _of_plan(plan, event, at)
    if isinstance(event, OfSeat):
        return _of_seat(plan, event)
    if isinstance(event, TaskAdded):
        return {"tasks": plan.tasks | {event.order.id: Task(event.order)}, "revision": plan.revision + 1}
    if isinstance(event, TaskDropped):
        return {"tasks": {key: task for key, task in plan.tasks.items() if key != event.task}}
    before = plan.tasks[event.task]
    after = replace(before, **_of_task(before, event, at))
    changes: dict[str, Any] = {"tasks": plan.tasks | {event.task: after}}
    if isinstance(event, TaskReopened):
        changes["revision"] = plan.revision + 1
    if fruitful := _credited(plan, before, event):
        changes["seats"] = plan.seats | {each.name: each.model_copy(update={"fruitless": 0}) for each in fruitful}
    return changes


def _credited(plan: Plan, task: Task, event: OfTask) -> list[Seat]:
    """The seats of whose progress this is evidence."""
    match event:
        case LeaseGranted(lease=lease):
            return [plan.seats[lease.seat]]
        case Checkpointed() | Reported() if task.lease:
            return [plan.seats[task.lease.seat]]
        case VerdictGiven() | TaskReopened() | Quarantined():
            return [*plan.seats_in("reviewer"), plan.planner]
        case _:
            return []


def _of_plan(plan: Plan, event: OfPlan, at: float) -> dict[str, Any]:
    match event:
        case Revised():
            return {"charter": event.charter or plan.charter, "notes": plan.notes | event.notes}
        case Held():
            return {"hold": event.reason}
        case Released():
            rested = {name: seat.model_copy(update={"turns": 0, "fruitless": 0}) for name, seat in plan.seats.items()}
            return {"hold": None, "outcome": None, "summary": "", "since": at, "seats": rested}
        case Closed():
            return {"hold": None, "outcome": event.outcome, "summary": event.summary}
        case Checked():
            return {"checks": (*plan.checks, event.check)[-KEPT_CHECKS:], "basis": event.basis or plan.basis}
        case Audited():
            return {"audited": event.fingerprint, "upsets": plan.upsets + event.is_an_upset}
        case ReviewBased():
            unjudged = {key: replace(task, verdict=None) for key, task in plan.tasks.items()}
            return {"basis": event.basis, "tasks": unjudged, "checks": ()}
        case MessageQueued():
            return {"outbox": (*plan.outbox, event.message)}
        case MessageSettled():
            return {"outbox": tuple(message for message in plan.outbox if message.id != event.id)}
        case _:
            assert_never(event)


def _of_seat(plan: Plan, event: OfSeat) -> dict[str, Any]:
    match event:
        case SeatBound(seat=seat):
            return {"seats": plan.seats | {seat.name: seat}, "replacements": plan.replacements + event.replaces_a_loss}
        case SeatTold():
            others = {name: duty for name, duty in plan.told.items() if name != event.seat}
            return {"told": others | ({event.seat: event.duty} if event.duty else {})}
        case SeatRouted():
            update: dict[str, Any] = {"route": event.route}
        case SeatNudged():
            seat = plan.seats[event.seat]
            update = {"turns": seat.turns + 1, "fruitless": seat.fruitless + event.is_its_fault}
    return {"seats": plan.seats | {event.seat: plan.seats[event.seat].model_copy(update=update)}}


def _of_task(task: Task, event: OfTask, at: float) -> dict[str, Any]:
    match event:
        case TaskAssigned():
            return {"assignee": event.seat}
        case LeaseGranted(lease=lease):
            held = {"lease": lease, "token": lease.token, "assignee": lease.seat}
            return held | {"attempts": task.attempts + 1, "started": at}
        case LeaseCut():
            lost = {"cut": task.lease, "lost_by": task.lease and task.lease.seat, "losses": task.losses + 1}
            return dict.fromkeys(("lease", "assignee", "started")) | lost
        case Quarantined():
            return {"cut": None, "quarantine": event.files, "cleared": task.quarantine, "cleared_at": at, "let_go": at}
        case Checkpointed():
            return {"checkpoints": (*task.checkpoints, event.text)[-KEPT_CHECKPOINTS:]}
        case Reported():
            return {"report": event.report, "lease": None, "assignee": None, "finished": at, "let_go": at}
        case VerdictGiven():
            return {"verdict": event.verdict}
        case TaskReopened():
            undone = dict.fromkeys(("report", "verdict", "started", "finished"))
            kept = {"earlier": task.report or task.earlier, "order": event.order or task.order}
            return undone | kept | {"feedback": event.feedback, "repairs": event.repairs}
        case _:
            assert_never(event)
