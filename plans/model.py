"""What a plan is, and all that follows from its state. Pure."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

from pydantic import BaseModel, ConfigDict, JsonValue

Kind = Literal["pair", "dag", "party", "board"]
Role = Literal["planner", "executor", "reviewer"]
Outcome = Literal["completed", "partial", "failed", "cancelled"]
Priority = Literal["critical", "high", "normal", "low"]
TaskState = Literal["waiting", "running", "reported", "succeeded", "failed", "skipped"]

PRIORITIES: tuple[Priority, ...] = get_args(Priority)


@dataclass(frozen=True)
class Policy:
    review: Literal["in order", "automatic", "fingerprinted"]
    on_failure: Literal["halt", "skip", "repair", "go on"]
    dispatch: Literal["to one seat", "to a seat each", "to a free seat", "never"]
    guards_workspace: bool = False
    """Leases expire, writes are scoped, and what a cut lease has changed is quarantined."""
    replacements: int = 0


POLICIES: dict[Kind, Policy] = {
    "pair": Policy("in order", "halt", "to one seat"),
    "dag": Policy("automatic", "skip", "to a seat each"),
    "party": Policy("fingerprinted", "repair", "to a free seat", guards_workspace=True, replacements=1),
    "board": Policy("automatic", "go on", "never"),
}


class Value(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Route(Value):
    """Which model answers. What is left out is as the chat has it."""

    provider: str | None = None
    model: str | None = None
    effort: str | None = None

    def __bool__(self) -> bool:
        return bool(self.provider or self.model or self.effort)


class Criterion(Value):
    id: str
    description: str
    required: bool = True


class Order(Value):
    """What a task asks for."""

    id: str
    title: str
    instructions: str = ""
    criteria: tuple[Criterion, ...] = ()
    needs: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    """Those that touch the whole workspace, such as an install, and that only this task may run."""
    priority: Priority = "normal"
    route: Route = Route()
    output_schema: dict[str, JsonValue] | None = None


class Charter(Value):
    """What is settled when a plan is made."""

    kind: Kind
    title: str
    brief: str = ""
    workspace: str
    access: str | None = None
    """The planner's, and so every seat's. The operator's seats get dsh's default."""
    route: Route = Route()
    """As it was chosen for the executors."""
    reviewer_route: Route = Route()
    planner_route: Route = Route()
    """What it planned with. This is only shown."""
    concurrency: int = 1
    checks: tuple[str, ...] = ()
    """The commands that the reviewer may have dshd run."""
    wants_review: bool = False
    """New tasks put it on hold, until a person has looked at them."""
    quota: int | None = None
    """The turns that dshd may start in each seat, where it is not the setting's."""


class Seat(Value):
    name: str
    roles: tuple[Role, ...]
    session: str | None
    """None is the operator."""
    generation: int = 1
    route: Route | None = None
    """Frozen when its chat is first opened. A planner's is its person's to choose."""
    turns: int = 0
    """Those that dshd has started to keep it going."""
    fruitless: int = 0
    """Those of them since its last evidence."""


class Lease(Value):
    token: str
    seat: str
    session: str | None
    since: float
    baseline: str | None = None
    """The workspace as the lease began. A checkpoint does not move it."""


class Report(Value):
    status: Literal["done", "blocked", "failed"] = "done"
    summary: str = ""
    validation: str = ""
    files: tuple[str, ...] = ()
    assertions: dict[str, str] = {}
    """The test files whose assertions were changed, and why."""
    value: JsonValue = None


class Verdict(Value):
    passed: bool
    note: str = ""


class Basis(Value):
    """What a review looks at. Its verdicts are void once either part moves."""

    revision: int
    fingerprint: str


class Check(Value):
    """A command that dshd ran itself."""

    command: str
    exit_code: int | None
    output: str


class Message(Value):
    id: str
    seat: str
    text: str
    urgent: bool = False
    """It joins a running turn. Any other waits until the chat is idle."""


@dataclass(frozen=True)
class Changes:
    """In a workspace, from an earlier scan to this one."""

    fingerprint: str
    changed: list[str] = field(default_factory=list[str])
    altered: list[str] = field(default_factory=list[str])
    """Those of them that were there before."""


@dataclass(frozen=True)
class Task:
    order: Order
    assignee: str | None = None
    lease: Lease | None = None
    cut: Lease | None = None
    """A lease that was taken away, until its holder's turn is known to have ended."""
    report: Report | None = None
    verdict: Verdict | None = None
    started: float | None = None
    finished: float | None = None
    attempts: int = 0
    repairs: int = 0
    checkpoints: tuple[str, ...] = ()
    feedback: str = ""
    quarantine: tuple[str, ...] = ()
    losses: int = 0
    lost_by: str | None = None
    token: str | None = None
    """That of its newest lease."""
    let_go: float = 0.0
    """When anyone last had the right to change its files."""
    cleared: tuple[str, ...] = ()
    """The files of its last quarantine."""
    cleared_at: float = 0.0
    earlier: Report = field(default_factory=Report)
    """That of its round before this one."""

    @property
    def id(self) -> str:
        return self.order.id

    @property
    def is_waiting(self) -> bool:
        return not (self.lease or self.report or self.verdict)

    @property
    def awaits_verdict(self) -> bool:
        return bool(self.report and not self.verdict)

    @property
    def meets_needs(self) -> bool:
        """No task waits for the review of another."""
        return self.verdict.passed if self.verdict else bool(self.report and self.report.status == "done")


@dataclass(frozen=True)
class Plan:
    id: int
    key: str
    """Random, so that its chats and messages are told from those of any other home's plan of this number."""
    charter: Charter
    created: float
    updated: float
    since: float
    """When it was last told to go on. How a turn ended before that no longer counts."""
    seq: int = 1
    revision: int = 0
    seats: dict[str, Seat] = field(default_factory=dict[str, Seat])
    tasks: dict[str, Task] = field(default_factory=dict[str, Task])
    outbox: tuple[Message, ...] = ()
    told: dict[str, str] = field(default_factory=dict[str, str])
    """By seat, the duty that it has been told of."""
    hold: str | None = None
    outcome: Outcome | None = None
    summary: str = ""
    basis: Basis | None = None
    checks: tuple[Check, ...] = ()
    audited: str | None = None
    """The workspace when all that had changed in it was last accounted for."""
    upsets: int = 0
    """How often the workspace has moved under the validator."""
    replacements: int = 0
    notes: dict[str, JsonValue] = field(default_factory=dict[str, JsonValue])

    @property
    def policy(self) -> Policy:
        return POLICIES[self.charter.kind]

    @property
    def is_active(self) -> bool:
        return not (self.outcome or self.hold)

    @property
    def planner(self) -> Seat:
        return self.seats_in("planner")[0]

    def seats_in(self, role: Role) -> list[Seat]:
        return [seat for seat in self.seats.values() if role in seat.roles]

    def seat_of(self, session: str | None) -> Seat | None:
        return next((seat for seat in self.seats.values() if seat.session == session), None)

    def task_of(self, seat: Seat) -> Task | None:
        """The one that it is working on, or has been given."""
        return next((task for task in self.tasks.values() if task.assignee == seat.name), None)

    def message_for(self, seat: Seat) -> Message | None:
        return next((message for message in self.outbox if message.seat == seat.name), None)

    def state_of(self, task: Task) -> TaskState:
        if task.verdict:
            return "succeeded" if task.verdict.passed else "failed"
        if task.is_waiting:
            return "skipped" if task.id in self.skipped else "waiting"
        return "reported" if task.report else "running"

    def blocked_by(self, task: Task) -> list[str]:
        return [need for need in task.order.needs if not self.tasks[need].meets_needs]

    @cached_property
    def skipped(self) -> frozenset[str]:
        """The tasks that a failure, at any remove, keeps from ever starting."""
        if self.policy.on_failure != "skip":
            return frozenset()
        failed = {task.id for task in self.tasks.values() if task.verdict and not task.verdict.passed}
        lost = set(failed)
        while more := {task.id for task in self.tasks.values() if not lost.isdisjoint(task.order.needs)} - lost:
            lost |= more
        return frozenset(lost - failed)

    @cached_property
    def ready(self) -> list[Task]:
        """Those that could start now, the most urgent first."""
        waiting = (task for task in self.tasks.values() if task.is_waiting and not (task.cut or task.quarantine))
        found = [task for task in waiting if not self.blocked_by(task)]
        return sorted(found, key=lambda task: PRIORITIES.index(task.order.priority))

    @property
    def has_writers(self) -> bool:
        return any(task.lease or task.cut for task in self.tasks.values())

    @property
    def is_executing(self) -> bool:
        return bool(self.ready) or self.has_writers

    @property
    def for_the_planner(self) -> list[Task]:
        """Those that cannot go on until the planner has decided something."""
        if self.policy.on_failure != "repair":
            return []
        return [task for task in self.tasks.values() if task.quarantine or (task.report and not task.meets_needs)]

    @property
    def under_review(self) -> list[Task]:
        """The review opens once there is nothing left to execute: after the last report, or at once on a blocker."""
        if self.is_executing or self.for_the_planner:
            return []
        return [task for task in self.tasks.values() if task.awaits_verdict]

    @property
    def has_passed(self) -> bool:
        return bool(self.tasks) and all(task.verdict and task.verdict.passed for task in self.tasks.values())
