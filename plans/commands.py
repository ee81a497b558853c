"""What seats, the operator and dshd can ask of any plan. Pure."""

from dataclasses import dataclass

from ..base.errors import Conflict, Refused
from . import duties, graph, schemas
from .decide import Command, Decision, chat_for
from .events import (
    Audited,
    Held,
    LeaseCut,
    MessageSettled,
    Quarantined,
    Released,
    Reported,
    Revised,
    SeatBound,
    SeatNudged,
    SeatRouted,
    SeatTold,
    TaskReopened,
    VerdictGiven,
)
from .model import Plan, Report, Route, Seat, Task, Verdict

MOST_FRUITLESS_TURNS = 2


def held_by(decision: Decision, wanted: str, token: str | None, verb: str) -> Task:
    """The fence. Where leases can be lost, the caller must show the token of the one that holds."""
    task = decision.task(wanted)
    lease = task.lease
    if lease and lease.seat == decision.seat.name and (token == lease.token or token is None):
        return task
    if token is not None:
        raise Conflict(
            f"cannot {verb}: the lease {token} on task {task.id} has ended, or is not yours. Change nothing more for it"
        )
    if task.report:
        raise Conflict(f"cannot {verb}: task {task.id} has a different report already")
    raise Refused(f"cannot {verb}: task {task.id} has not been started")


@dataclass(frozen=True)
class Start(Command):
    VERB, BY, WHILE = "start the task", ("executor",), "active"
    task: str
    baseline: str | None = None

    def run(self, decision: Decision) -> None:
        task, own = decision.task(self.task), decision.plan.task_of(decision.seat)
        if task is not own:
            instead = f"Yours is {own.id}" if own else "You have none now, so end your turn"
            raise Refused(f"cannot start task {task.id}: it is {decision.plan.state_of(task)}. {instead}")
        if not task.lease:
            # What has changed while no lease was open comes into this one's audit.
            gap = None if decision.plan.has_writers else decision.plan.audited
            decision.lease(task, decision.seat, gap or self.baseline)


@dataclass(frozen=True)
class Submit(Command):
    VERB, BY = "report", ("executor",)
    task: str
    report: Report
    token: str | None = None

    def is_repeat(self, plan: Plan) -> bool:
        return self.task in plan.tasks and plan.tasks[self.task].report == self.report

    def run(self, decision: Decision) -> None:
        task = held_by(decision, self.task, self.token, self.VERB)
        if (schema := task.order.output_schema) is not None and self.report.status == "done":
            graph.refuse("take that result", schemas.misfits(schema, self.report.value))
        decision.emit(Reported(task=task.id, report=self.report))


@dataclass(frozen=True)
class Verify(Command):
    VERB, BY = "confirm or fail a task", ("reviewer",)
    task: str | None
    """None is all that are under review, or if they fail, the first."""
    verdict: Verdict

    def is_repeat(self, plan: Plan) -> bool:
        given = plan.tasks[self.task].verdict if self.task in plan.tasks else None
        return given is not None and given.passed == self.verdict.passed

    def run(self, decision: Decision) -> None:
        plan = decision.plan
        due = [task.id for task in plan.under_review] if plan.policy.review == "in order" else []
        if self.task and decision.task(self.task).verdict:
            raise Conflict(f"cannot {self.VERB}: task {self.task} has the other verdict already")
        if not due:
            raise Refused(f"cannot {self.VERB}: plan {plan.id} has no review open. It opens once the work is reported")
        if self.task not in (None, due[0]):
            raise Refused(f"cannot judge task {self.task} yet: verdicts go in order, and {due[0]} is next")
        chosen = due if self.task is None and self.verdict.passed else due[:1]
        decision.emit(*(VerdictGiven(task=name, verdict=self.verdict) for name in chosen))


@dataclass(frozen=True)
class Hold(Command):
    VERB, BY = "hold the plan", ("operator", "dshd")
    reason: str

    def run(self, decision: Decision) -> None:
        decision.emit(Held(reason=self.reason))


class Resume(Command):
    """It lifts a hold, and outweighs a person's earlier Stop. Whoever owes something is told again."""

    VERB, BY = "resume the plan", ("operator",)

    def run(self, decision: Decision) -> None:
        decision.emit(Released(), *(SeatTold(seat=name, duty=None) for name in decision.plan.told))
        for seat in decision.plan.seats.values():
            decision.withdraw(seat)
        if decision.plan.audited:  # what a person has changed meanwhile stands
            decision.emit(Audited(fingerprint=None))


class Retry(Resume):
    """What has succeeded stays."""

    VERB, WHILE = "retry the plan", "ever"

    def run(self, decision: Decision) -> None:
        plan = decision.plan
        failed = [task for task in plan.tasks.values() if task.report and not task.meets_needs]
        quarantined = [task for task in plan.tasks.values() if task.quarantine]
        if plan.outcome == "completed" or not (plan.outcome or failed or quarantined):
            raise Refused(f"cannot {self.VERB}: nothing in plan {plan.id} has failed")
        decision.void_review()
        decision.emit(*(Quarantined(task=task.id, files=()) for task in quarantined))
        for task in failed:
            why = (task.verdict and task.verdict.note) or (task.report and task.report.summary) or ""
            decision.emit(TaskReopened(task=task.id, feedback=why, repairs=0))
        super().run(decision)


@dataclass(frozen=True)
class Cancel(Command):
    VERB, BY = "cancel the plan", ("planner", "operator", "dshd")
    why: str = ""

    def is_repeat(self, plan: Plan) -> bool:
        return plan.outcome == "cancelled"

    def run(self, decision: Decision) -> None:
        decision.close("cancelled", self.why)


@dataclass(frozen=True)
class Choose(Command):
    """The model for the next plans of a pair."""

    VERB, BY, WHILE = "choose the model", ("operator",), "ever"
    route: Route

    def run(self, decision: Decision) -> None:
        plan = decision.plan
        if not plan.outcome:
            raise Refused(f"cannot {self.VERB}: it is frozen while plan {plan.id} runs")
        decision.emit(Revised(charter=plan.charter.model_copy(update={"route": self.route})))


@dataclass(frozen=True)
class Freeze(Command):
    VERB = "freeze the model"
    seat: str
    route: Route

    def run(self, decision: Decision) -> None:
        decision.emit(SeatRouted(seat=self.seat, route=self.route))


@dataclass(frozen=True)
class Rebind(Command):
    """To a new chat, before it has begun: the one from an earlier plan cannot be used."""

    VERB = "open another chat"
    seat: str

    def run(self, decision: Decision) -> None:
        seat = decision.plan.seats[self.seat]
        decision.emit(SeatBound(seat=seat.model_copy(update={"session": chat_for(decision.plan, seat.name)})))


@dataclass(frozen=True)
class Settle(Command):
    """A message has shown in its chat, or is no longer needed."""

    VERB, WHILE = "settle a message", "ever"
    message: str
    was_delivered: bool = True

    def run(self, decision: Decision) -> None:
        if any(each.id == self.message for each in decision.plan.outbox):
            decision.emit(MessageSettled(id=self.message, was_delivered=self.was_delivered))


@dataclass(frozen=True)
class Observe(Command):
    """A worker's turn has ended, and dshd reports for it."""

    VERB = "report"
    seat: str
    report: Report

    def run(self, decision: Decision) -> None:
        if (task := decision.plan.task_of(decision.plan.seats[self.seat])) and task.lease:
            decision.emit(Reported(task=task.id, report=self.report))


@dataclass(frozen=True)
class Nudge(Command):
    """One more turn for a seat that has stopped, if its budget allows."""

    VERB, WHILE = "go on", "active"
    seat: str
    why: str
    budget: int
    is_its_fault: bool = True
    """A crash is not, so it counts only against the budget."""

    def run(self, decision: Decision) -> None:
        plan = decision.plan
        seat, budget = plan.seats[self.seat], self.budget if plan.charter.quota is None else plan.charter.quota
        if not duties.duty_of(plan, seat):
            return
        if seat.turns >= budget:
            GiveUp(self.seat, f"it has used up its {budget} further turns ({self.why})").run(decision)
        elif self.is_its_fault and seat.fruitless >= MOST_FRUITLESS_TURNS:
            GiveUp(self.seat, f"it made no progress in {seat.fruitless} further turns ({self.why})").run(decision)
        else:
            decision.emit(SeatNudged(seat=seat.name, why=self.why, is_its_fault=self.is_its_fault))
            words = f"Go on from where you are: {self.why}.\n\n{duties.words_for(plan, seat)}"
            decision.send(seat, words)


@dataclass(frozen=True)
class Remind(Command):
    """It joins a turn that is running, and so takes none from the budget."""

    VERB, WHILE = "remind the seat", "active"
    seat: str
    text: str

    def run(self, decision: Decision) -> None:
        seat = decision.plan.seats[self.seat]
        if duties.duty_of(decision.plan, seat):
            decision.send(seat, f"{self.text}\n\n{duties.words_for(decision.plan, seat)}", urgent=True)


@dataclass(frozen=True)
class GiveUp(Command):
    """On a seat. A graph goes on without its task, a party replaces it while it can, and else the plan is held."""

    VERB, WHILE = "give up", "ever"
    seat: str
    why: str

    def run(self, decision: Decision) -> None:
        plan = decision.plan
        seat = plan.seats[self.seat]
        task = plan.task_of(seat)
        if not duties.duty_of(plan, seat):
            decision.withdraw(seat)
        elif task and plan.policy.on_failure == "skip":
            failure = Report(status="failed", summary=self.why)
            decision.emit(LeaseCut(task=task.id, why=self.why), Reported(task=task.id, report=failure))
        elif task and plan.replacements < plan.policy.replacements:
            decision.emit(
                *[LeaseCut(task=task.id, why=self.why)] * bool(task.lease), SeatTold(seat=seat.name, duty=None)
            )
            decision.withdraw(seat)
            fresh = Seat(name=seat.name, roles=seat.roles, session=chat_for(plan, "executor"), route=seat.route)
            decision.emit(
                SeatBound(seat=fresh.model_copy(update={"generation": seat.generation + 1}), replaces_a_loss=True)
            )
        else:
            decision.emit(Held(reason=f"{seat.name} cannot go on: {self.why}"))


@dataclass(frozen=True)
class Warn(Command):
    """The planner is told of something that it does not have to act on."""

    VERB, WHILE = "tell the planner", "active"
    text: str

    def run(self, decision: Decision) -> None:
        planner = decision.plan.planner
        owed = [duties.words_for(decision.plan, planner)] if duties.duty_of(decision.plan, planner) else []
        decision.send(planner, "\n\n".join([self.text, *owed]))


@dataclass(frozen=True)
class WindUp(Command):
    """The holder of a cut lease has stopped. `files` are those that it may have left half done."""

    VERB, WHILE = "wind up a lease", "ever"
    task: str
    files: tuple[str, ...] = ()
    fingerprint: str | None = None

    def run(self, decision: Decision) -> None:
        if decision.task(self.task).cut:
            decision.emit(Quarantined(task=self.task, files=self.files))
            decision.emit(*[Audited(fingerprint=self.fingerprint)] * bool(self.fingerprint))
