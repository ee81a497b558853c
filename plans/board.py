"""The status board, as a policy of the plan model. Pure.

Its items are tasks: next ones wait, the one in flight is leased, and done ones are reported. A hold waits for a person,
because lifting one refills the quota and outweighs a Stop. What an agent may undo, a block or turning the board off,
therefore only takes the quota out of the charter for as long as it lasts.
"""

from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from ..base.errors import Conflict, Refused
from . import duties
from .commands import Nudge
from .decide import Command, Decision
from .events import Held, Released, Reported, Revised, SeatBound, SeatTold, TaskAdded, TaskDropped
from .founding import Draft
from .model import Charter, Order, Plan, Report, Task, Value

MOST_NEXT = 3
KEPT_DONE = 50
SHOWN_DONE = 5
MOST_CHARACTERS = 500
MOST_TURNS = 100
STALE_SECONDS = 6 * 3600

_BREAKS = (*range(0x20), *range(0x7F, 0xA0), *range(0x202A, 0x202F), *range(0x2066, 0x206A), *range(0xD800, 0xE000))
_AS_SPACES = dict.fromkeys(_BREAKS, " ")


class Obstacle(Value):
    reason: str
    since: float


class Notes(Value):
    """What a board has that other plans do not."""

    enabled: bool = False
    phase: str = ""
    verify_hint: str = ""
    blocked: Obstacle | None = None
    gate: Obstacle | None = None
    quota: int = 0
    most_turns: int = MOST_TURNS
    """The highest quota that an agent may set."""
    last_session: str | None = None
    branch: str | None = None
    written: float | None = None

    @classmethod
    def of(cls, plan: Plan) -> "Notes":
        return cls.model_validate(plan.notes)


@dataclass(frozen=True)
class Author:
    session: str
    root: str
    """The chat that it works for, if it is a subagent. Else its own."""
    branch: str | None = None


def cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def tidy(text: str) -> str:
    """One line, so that it cannot pass for anything else in a file, a prompt or a terminal."""
    return cut(" ".join(text.translate(_AS_SPACES).split()), MOST_CHARACTERS)


def draft_for(folder: str) -> Draft:
    return Draft(Charter(kind="board", title=tidy(PurePath(folder).name) or "Board", workspace=folder))


def next_of(plan: Plan) -> list[Task]:
    return [task for task in plan.tasks.values() if task.is_waiting]


def in_flight_of(plan: Plan) -> list[Task]:
    """One at most."""
    return [task for task in plan.tasks.values() if task.lease]


def done_of(plan: Plan) -> list[Task]:
    """Oldest first."""
    return [task for task in plan.tasks.values() if task.report]


def doubts(plan: Plan, reader: Author, now: float) -> list[str]:
    """Why the board may no longer be true."""
    notes = Notes.of(plan)
    if notes.written is None:
        return []
    age = now - notes.written
    found = {
        f"The board had not been updated for {age // 3600:.0f} h.": age >= STALE_SECONDS,
        f"It was written on the branch {notes.branch}, and this is {reader.branch}.": (
            None not in (notes.branch, reader.branch) and notes.branch != reader.branch
        ),
        "Another chat wrote to it last.": notes.last_session != reader.root,
    }
    return [text for text, holds in found.items() if holds]


class Edit:
    """One change that a chat may make."""

    def make(self, decision: Decision, author: Author) -> None:
        raise NotImplementedError


@dataclass(frozen=True)
class Write(Command):
    """It runs as dshd, because any chat may write, with a seat or without."""

    VERB = "change the board"
    author: Author
    edit: Edit

    def run(self, decision: Decision) -> None:
        author = self.author
        if not (Notes.of(decision.plan).enabled or isinstance(self.edit, TurnOn | TurnOff)):
            raise Refused(f"cannot {self.VERB}: it is turned off. status_set_enabled turns it on")
        self.edit.make(decision, author)
        _note(decision, last_session=author.root, branch=author.branch, written=decision.now)
        _apply_quota(decision)
        if (keeper := decision.plan.planner).session == author.session:
            decision.informed.add(keeper.name)


@dataclass(frozen=True)
class TurnOn(Edit):
    """What is None stays as it is."""

    title: str | None = None
    phase: str | None = None
    verify_hint: str | None = None
    goal: str | None = None
    quota: int | None = None

    def make(self, decision: Decision, author: Author) -> None:
        if self.quota:
            self._seat(decision, author, self.quota)
        given = {"phase": self.phase, "verify_hint": self.verify_hint, "quota": self.quota}
        _note(decision, enabled=True, **{name: value for name, value in given.items() if value is not None})
        charter = decision.plan.charter
        _amend(decision, title=self.title or charter.title, brief=charter.brief if self.goal is None else self.goal)

    @staticmethod
    def _seat(decision: Decision, author: Author, quota: int) -> None:
        keeper, most = decision.plan.planner, Notes.of(decision.plan).most_turns
        if author.session != author.root:
            raise Refused("cannot set a quota for a subagent: only a chat of its own can be kept going")
        if quota > most:
            raise Refused(f"cannot set a quota of {quota} turns: this board allows {most}")
        if keeper.session != author.session:
            decision.withdraw(keeper)
            # The turns used go with the seat, or two chats could refill the quota by handing it back and forth.
            moved = {"session": author.session, "generation": keeper.generation + 1, "fruitless": 0}
            decision.emit(SeatBound(seat=keeper.model_copy(update=moved)))


class TurnOff(Edit):
    def make(self, decision: Decision, author: Author) -> None:
        _note(decision, enabled=False)


@dataclass(frozen=True)
class SetPhase(Edit):
    phase: str

    def make(self, decision: Decision, author: Author) -> None:
        _note(decision, phase=self.phase)


@dataclass(frozen=True)
class SetNext(Edit):
    items: tuple[str, ...]

    def make(self, decision: Decision, author: Author) -> None:
        items = [*dict.fromkeys(filter(None, self.items))]
        if len(items) > MOST_NEXT:
            raise Refused(f"cannot set {len(items)} next steps: the board takes {MOST_NEXT}. Give the first ones")
        _drop(decision, next_of(decision.plan))
        for item in items:
            _add(decision, item)


@dataclass(frozen=True)
class SetInFlight(Edit):
    summary: str

    def make(self, decision: Decision, author: Author) -> None:
        plan = decision.plan
        if not self.summary:
            raise Refused("cannot put nothing in flight. status_clear_inflight clears it")
        _drop(decision, _named(self.summary, next_of(plan)))
        if not _named(self.summary, in_flight_of(plan)):
            _drop(decision, in_flight_of(plan))
            decision.lease(_add(decision, self.summary), plan.planner)


class ClearInFlight(Edit):
    def make(self, decision: Decision, author: Author) -> None:
        _drop(decision, in_flight_of(decision.plan))


@dataclass(frozen=True)
class MarkDone(Edit):
    summary: str
    verify: str = ""
    rotate: bool = False
    """If no item has these words, they stand for the one in flight, or else for the first of next."""

    def make(self, decision: Decision, author: Author) -> None:
        plan = decision.plan
        if not self.summary:
            raise Refused("cannot mark that as done: its summary is empty")
        unfinished = [*in_flight_of(plan), *next_of(plan)]
        replaced = _named(self.summary, unfinished)
        if not replaced and (earlier := _named(self.summary, done_of(plan))[-1:]):
            # Unless it has been put on the board again, this is a second try. That may bring its evidence.
            if earlier[0].report and self.verify in ("", earlier[0].report.validation):
                return
            replaced = earlier
        _drop(decision, replaced or unfinished[: self.rotate])
        task = _add(decision, self.summary)
        decision.lease(task, plan.planner)  # only a report on a lease counts as the seat's progress
        decision.emit(Reported(task=task.id, report=Report(validation=self.verify)))
        _drop(decision, done_of(decision.plan)[:-KEPT_DONE])


@dataclass(frozen=True)
class Block(Edit):
    reason: str
    gate: bool = False

    def make(self, decision: Decision, author: Author) -> None:
        notes = Notes.of(decision.plan)
        standing, new = notes.gate if self.gate else notes.blocked, Obstacle(reason=self.reason, since=decision.now)
        if not self.reason:
            raise Refused("cannot block the board without a reason")
        if standing and standing.reason == self.reason:
            return
        if not self.gate:
            _note(decision, blocked=new.model_dump())
        elif standing:  # a person must open the gate that they have read
            raise Conflict(f"cannot set a gate: one waits for a person already ({standing.reason})")
        else:
            _note(decision, gate=new.model_dump())
            decision.emit(Held(reason=f"a gate waits for a person: {self.reason}"))


class Unblock(Edit):
    def make(self, decision: Decision, author: Author) -> None:
        notes = Notes.of(decision.plan)
        if decision.plan.hold and not notes.blocked:
            raise Refused(
                f"cannot unblock the board: {decision.plan.hold}. "
                "Ask the user to run `dshd ctl board resume` in their own terminal"
            )
        _note(decision, blocked=None)


@dataclass(frozen=True)
class LetGoOn(Command):
    """A person's word. It opens the gate, lifts a block, refills the quota and outweighs an earlier Stop."""

    VERB, BY = "resume the board", ("operator",)
    quota: int | None = None
    """No agent can then set a higher one."""

    def run(self, decision: Decision) -> None:
        _note(decision, gate=None, blocked=None)
        if self.quota is not None:
            _note(decision, quota=self.quota, most_turns=self.quota)
        decision.emit(Released())
        _apply_quota(decision)
        Nudge(decision.plan.planner.name, "a person has let the board go on", 0, is_its_fault=False).run(decision)


def _apply_quota(decision: Decision) -> None:
    notes, keeper = Notes.of(decision.plan), decision.plan.planner
    _amend(decision, quota=notes.quota if keeper.session and notes.enabled and not notes.blocked else 0)
    # A new duty would be announced in a message, which starts a turn that no quota counts. Only nudges may prompt.
    if (duty := duties.duty_of(decision.plan, keeper)) and decision.plan.told.get(keeper.name) != duty.key:
        decision.emit(SeatTold(seat=keeper.name, duty=duty.key))


def _note(decision: Decision, **notes: Any) -> None:
    if news := {name: value for name, value in notes.items() if decision.plan.notes.get(name) != value}:
        decision.emit(Revised(notes=news))


def _amend(decision: Decision, **terms: Any) -> None:
    if (charter := decision.plan.charter.model_copy(update=terms)) != decision.plan.charter:
        decision.emit(Revised(charter=charter))


def _add(decision: Decision, title: str) -> Task:
    name = str(decision.plan.revision + 1)
    decision.emit(TaskAdded(order=Order(id=name, title=title)))
    return decision.task(name)


def _drop(decision: Decision, tasks: list[Task]) -> None:
    decision.emit(*(TaskDropped(task=task.id) for task in tasks))


def _named(title: str, tasks: list[Task]) -> list[Task]:
    return [task for task in tasks if task.order.title == title]
