"""A board as people, agents and scripts see it."""

from typing import Self

from pydantic import BaseModel, computed_field

from ...harness.sight import FOR_A_PERSON
from ...plans import board
from ...plans.board import Notes, Obstacle
from ...plans.liveness import State
from ...plans.model import Plan
from .conductor import Conductor


class InFlight(BaseModel):
    summary: str
    since: float | None


class Finished(BaseModel):
    id: str
    summary: str
    verify: str
    at: float | None


class Keeper(BaseModel):
    """The chat that set the quota."""

    session: str
    liveness: State
    reason: str
    cause: str | None
    turns: int
    """Those of the quota that are used."""


class BoardView(BaseModel):
    title: str
    workspace: str
    enabled: bool
    goal: str
    phase: str
    verify_hint: str
    blocked: Obstacle | None
    gate: Obstacle | None
    hold: str | None
    """Why it waits for a person: the gate, or dshd has given up on its chat."""
    in_flight: InFlight | None
    next: list[str]
    done: list[Finished]
    """All that are kept, the newest first."""
    quota: int
    keeper: Keeper | None
    updated: float | None
    last_session: str | None
    branch: str | None

    @computed_field
    @property
    def can_resume(self) -> bool:
        """Whether `board resume` is of use now."""
        return self.enabled and bool(self.hold or self.blocked or (self.keeper and self.keeper.liveness == "stopped"))

    @classmethod
    def of(cls, plan: Plan, conductor: Conductor) -> Self:
        notes, seat = Notes.of(plan), plan.planner
        found = conductor.liveness_of(plan, seat)
        cause = found.stop.cause if found.stop else None
        flying = (InFlight(summary=task.order.title, since=task.started) for task in board.in_flight_of(plan))
        return cls(
            **notes.model_dump(exclude={"most_turns", "written"}),
            title=plan.charter.title,
            workspace=plan.charter.workspace,
            goal=plan.charter.brief,
            hold=plan.hold,
            in_flight=next(flying, None),
            next=[task.order.title for task in board.next_of(plan)],
            done=[
                Finished(id=task.id, summary=task.order.title, verify=task.report.validation, at=task.finished)
                for task in reversed(plan.tasks.values())
                if task.report
            ],
            keeper=(
                Keeper(session=seat.session, liveness=found.state, reason=found.reason, cause=cause, turns=seat.turns)
                if seat.session
                else None
            ),
            updated=notes.written,
        )

    def __str__(self) -> str:
        rows = [
            ("ON HOLD", self.hold),
            ("BLOCKED", self.blocked and self.blocked.reason),
            ("goal", self.goal),
            ("phase", self.phase),
            ("in flight", self.in_flight and self.in_flight.summary),
            *(("next", item) for item in self.next),
            *(("done", f"{each.summary} (verified: {each.verify or 'no'})") for each in self.done[: board.SHOWN_DONE]),
            ("verify with", self.verify_hint),
        ]
        if (keeper := self.keeper) and self.quota:
            rows.append(("quota", f"{keeper.turns} of {self.quota} turns used"))
            rows.append(("chat", f"{keeper.session} {keeper.liveness}{': ' * bool(keeper.reason)}{keeper.reason}"))
        lines = [f'Board "{self.title}", in {self.workspace}{"" if self.enabled else ": DISABLED"}']
        lines += [f"  {label:13}{text}" for label, text in rows if text]
        if self.hold or (keeper and keeper.cause in FOR_A_PERSON):
            lines.append("A person can have it go on, with `dshd ctl board resume`.")
        return "\n".join(lines)
