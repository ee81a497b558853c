"""A plan as people and scripts see it."""

import textwrap
import time
from typing import Any, Literal

from pydantic import BaseModel, computed_field

from ...harness.sight import FOR_A_PERSON
from ...plans import duties, graph
from ...plans.liveness import State
from ...plans.model import Check, Kind, Outcome, Plan, Report, Role, Route, Seat, Task, TaskState
from .conductor import Conductor

STAGES: dict[TaskState, str] = {
    "waiting": "Waiting to start",
    "running": "Working",
    "reported": "Finished",
    "succeeded": "Confirmed",
    "failed": "Failed",
    "skipped": "Skipped",
}


class SeatView(BaseModel):
    name: str
    role: Role
    session: str | None
    generation: int
    liveness: State
    reason: str
    cause: str | None
    task: str | None
    lease_left: float | None
    """Seconds, where leases expire."""
    lease_runs: bool
    route: Route
    has_chat: bool
    """dshd opens a seat's chat only once it has work."""

    @property
    def where(self) -> str:
        return ", ".join([self.session or "the operator", *_words_of(self.route)])

    def __str__(self) -> str:
        return f"{self.name} {self.liveness}{': ' * bool(self.reason)}{self.reason}"


def _words_of(route: Route) -> list[str]:
    return [each for each in (route.model, route.effort) if each]


def _chosen_for(plan: Plan, seat: Seat) -> Route:
    charter = plan.charter
    return {"planner": charter.planner_route, "executor": charter.route, "reviewer": charter.reviewer_route}[
        seat.roles[0]
    ]


class TaskView(BaseModel):
    id: str
    title: str
    state: TaskState
    stage: str
    needs: list[str]
    layer: int
    seat: str | None
    started: float | None
    seconds: float | None
    """It runs on while the task is being worked on, and stops at the report."""
    timer_runs: bool
    attempts: int
    repairs: int
    writes: list[str]
    quarantine: list[str]
    checkpoints: list[str]
    report: Report | None
    note: str

    @classmethod
    def of(cls, plan: Plan, task: Task, layer: int, now: float) -> "TaskView":
        state = plan.state_of(task)
        return cls(
            **{name: getattr(task.order, name) for name in ("id", "title", "needs", "writes")},
            **{name: getattr(task, name) for name in ("started", "attempts", "repairs", "checkpoints", "report")},
            state=state,
            stage=STAGES[state],
            layer=layer,
            seat=task.assignee,
            seconds=max(0, (task.finished or now) - task.started) if task.started else None,
            timer_runs=bool(task.started and not task.finished),
            quarantine=list(task.quarantine),
            note=task.verdict.note if task.verdict else task.feedback,
        )

    def __str__(self) -> str:
        remark = self.note or (self.report.summary if self.report else "")
        remark += f" In quarantine: {', '.join(self.quarantine)}" * bool(self.quarantine)
        took = "" if self.seconds is None else f"{self.seconds // 60:.0f}:{int(self.seconds % 60):02}"
        below = textwrap.indent(f"\n{textwrap.shorten(remark, 300)}", " " * 27) if remark.strip() else ""
        return f"  {self.stage:17}{took:>6}  {self.id}: {' '.join(self.title.split())}{below}"


class PlanSummary(BaseModel):
    id: int
    kind: Kind
    title: str
    workspace: str
    created: float
    phase: Literal["planning", "executing", "reviewing", "held", "ended"]
    hold: str | None
    outcome: Outcome | None
    seats: list[SeatView]

    @classmethod
    def fields_of(cls, plan: Plan, conductor: Conductor) -> dict[str, Any]:
        seats = [
            SeatView(
                name=seat.name,
                role=seat.roles[0],
                session=seat.session,
                generation=seat.generation,
                liveness=(found := conductor.liveness_of(plan, seat)).state,
                reason=found.reason,
                cause=found.stop and found.stop.cause,
                task=task.id if (task := plan.task_of(seat)) else None,
                lease_left=conductor.lease_left(plan, seat),
                lease_runs=found.state not in ("idle", "waiting") and not (found.stop and found.stop.needs_a_person),
                route=(task and task.order.route) or seat.route or _chosen_for(plan, seat),
                has_chat=bool(seat.session) and (seat.route is not None or "planner" in seat.roles),
            )
            for seat in plan.seats.values()
        ]
        working = "executing" if plan.is_executing else "reviewing" if plan.tasks else "planning"
        phase = "ended" if plan.outcome else "held" if plan.hold else working
        charter = {name: getattr(plan.charter, name) for name in ("kind", "title", "workspace")}
        own = {name: getattr(plan, name) for name in ("id", "created", "hold", "outcome")}
        return charter | own | {"phase": phase, "seats": seats}

    @property
    def standing(self) -> str:
        return self.outcome or (f"ON HOLD, because {self.hold}" if self.hold else self.phase)

    def __str__(self) -> str:
        return "\n".join(
            [f'"{self.title}": {self.standing}', *(str(seat) for seat in self.seats if seat.liveness != "idle")]
        )


class PlanView(PlanSummary):
    summary: str
    next_route: Route
    """As it was chosen for the executors. A pair's next plan takes it over."""
    tasks: list[TaskView]
    fingerprint: str | None
    """Of the workspace that a party's verdicts are for."""
    checks: list[Check]
    result: dict[str, Any] | None
    """Of a task graph that has run to its end."""

    @computed_field
    @property
    def actions(self) -> list[str]:
        """The verbs of `dshd ctl plan` that are of use now."""
        is_open = not self.outcome
        awaits_operator = any(seat.session is None and seat.liveness == "waiting" for seat in self.seats)
        useful = {
            "resume": is_open and (self.hold or any(seat.liveness == "stopped" for seat in self.seats)),
            "verify": awaits_operator and self.kind == "pair",
            "retry": (awaits_operator and self.kind == "party") or self.outcome not in (None, "completed"),
            "model": not is_open and self.kind == "pair",
            "hold": is_open and not self.hold,
            "cancel": is_open,
        }
        return [verb for verb, applies in useful.items() if applies]

    @classmethod
    def fields_of(cls, plan: Plan, conductor: Conductor) -> dict[str, Any]:
        layers, now = graph.layers([task.order for task in plan.tasks.values()]), time.time()
        has_result = plan.charter.kind == "dag" and plan.outcome not in (None, "cancelled")
        return super().fields_of(plan, conductor) | {
            "summary": plan.summary,
            "next_route": plan.charter.route,
            "tasks": [TaskView.of(plan, task, layers[task.id], now) for task in plan.tasks.values()],
            "fingerprint": plan.basis and plan.basis.fingerprint,
            "checks": plan.checks,
            "result": duties.result_of(plan) if has_result else None,
        }

    def __str__(self) -> str:
        confirmed = sum(task.state == "succeeded" for task in self.tasks)
        seats = (f"  {seat}  ({seat.where})" for seat in self.seats if self.kind != "dag" or seat.liveness != "idle")
        head = f'Plan {self.id}, "{self.title}" ({self.kind}, in {self.workspace}): {self.standing}. {self.summary}'
        lines = [head.strip(), f"{confirmed} of {len(self.tasks)} confirmed", *map(str, self.tasks), *seats]
        if "model" in self.actions and self.next_route:
            lines.append(f"Chosen for the next plan: {', '.join(_words_of(self.next_route))}")
        return "\n".join([*lines, *self._advice()])

    def _advice(self) -> list[str]:
        if self.hold or any(seat.cause in FOR_A_PERSON for seat in self.seats):
            return [f"`dshd ctl plan resume {self.id}` has it go on."]
        if any(seat.session is None and seat.liveness == "waiting" for seat in self.seats):
            if self.kind == "pair":
                return [f"`dshd ctl plan verify {self.id}` confirms what is finished. With --fail, it ends the plan."]
            return [f"`dshd ctl plan retry {self.id}` reopens what is blocked, and accepts what is in quarantine."]
        return [f"`dshd ctl plan retry {self.id}` reruns what did not succeed."] * (
            self.outcome in ("failed", "partial")
        )
