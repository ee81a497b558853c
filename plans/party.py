"""The party's commands: work orders, checkpoints, audited reports, validation and completion. Pure."""

from dataclasses import dataclass
from typing import Literal

from ..base.errors import Conflict, Refused
from . import duties, graph, scopes
from .commands import held_by
from .decide import Command, Decision
from .events import (
    Audited,
    Checked,
    Checkpointed,
    Held,
    LeaseCut,
    Quarantined,
    Reported,
    ReviewBased,
    TaskAdded,
    TaskReopened,
    VerdictGiven,
)
from .model import Basis, Changes, Check, Order, Plan, Report, Task, Value, Verdict

MOST_REPAIRS = 3
MOST_LOSSES = 3  # leases of one task that are cut before a person is asked
MOST_UPSETS = 3
MOST_FILES = 200  # named for one task; a stray `npm install` changes thousands


class Finding(Value):
    task: str
    severity: Literal["critical", "major", "minor"]
    text: str


def strays(plan: Plan, task: Task, changed: list[str]) -> list[str]:
    """What no lease of that time accounts for. In a shared folder, nothing tells which executor wrote it."""
    lease = task.lease or task.cut
    assert lease
    alongside = [
        each for each in plan.tasks.values() if each.lease or each.cut or each.quarantine or each.let_go >= lease.since
    ]
    known = {
        path for each in alongside for path in (*each.quarantine, *each.cleared * (each.cleared_at >= lease.since))
    }
    unscoped = scopes.outside([scope for each in alongside for scope in each.order.writes], changed)
    return [path for path in unscoped if path not in known]


def own(task: Task, changed: list[str]) -> list[str]:
    return sorted(set(changed) - set(scopes.outside(task.order.writes, changed)))


def veto_write(plan: Plan, session: str, path: str | None) -> str | None:
    """Why a seat may not write a path, which is relative to the workspace, or None for one outside it."""
    seat = plan.seat_of(session)
    task = seat and plan.task_of(seat)
    if path is None:
        return None  # that is for its sandbox to decide
    if seat and "reviewer" in seat.roles:
        return "the validator changes nothing. Report what is wrong as a finding"
    if not (task and task.lease):
        return "you hold no lease. It has ended, or you have yet to call work_claim"
    if scopes.outside(task.order.writes, [path]):
        allowed = ", ".join(task.order.writes) or "nothing"
        return f"task {task.id} may write {allowed}. If it needs more, submit it as blocked"
    return None


def veto_command(plan: Plan, session: str, command: str) -> str | None:
    """A courtesy: a command can be spelled in other ways, and then only the audit sees what it did."""
    typed = f" {' '.join(command.translate(str.maketrans(';&|()', '     ')).split())} "
    for task in plan.tasks.values():
        for owned in task.order.commands:
            if f" {' '.join(owned.split())} " in typed and not (task.lease and task.lease.session == session):
                return f"only task {task.id} may run {owned}"
    return None


@dataclass(frozen=True)
class Add(Command):
    VERB, BY = "add the work orders", ("planner",)
    orders: tuple[Order, ...]

    def is_repeat(self, plan: Plan) -> bool:
        return all(each.id in plan.tasks and plan.tasks[each.id].order == each for each in self.orders)

    def run(self, decision: Decision) -> None:
        plan = decision.plan
        together = [*(task.order for task in plan.tasks.values()), *self.orders]
        graph.refuse(self.VERB, [each.text for each in graph.problems(plan.charter.kind, together)])
        decision.void_review()
        decision.emit(*(TaskAdded(order=order) for order in self.orders))
        if plan.charter.wants_review and not plan.hold:
            decision.emit(Held(reason=duties.AWAITS_A_PERSON))


@dataclass(frozen=True)
class Checkpoint(Command):
    """It renews the lease, so it has to say something new."""

    VERB, BY = "take the checkpoint", ("executor",)
    task: str
    token: str
    text: str

    def run(self, decision: Decision) -> None:
        task = held_by(decision, self.task, self.token, self.VERB)
        if self.text in task.checkpoints:
            raise Refused(f"cannot {self.VERB}: it adds nothing to an earlier one, so it does not renew the lease")
        decision.emit(Checkpointed(task=task.id, text=self.text))


@dataclass(frozen=True)
class HandIn(Command):
    VERB, BY = "submit", ("executor",)
    task: str
    token: str
    report: Report
    changes: Changes
    """Since the lease began, as dshd found them."""

    def is_repeat(self, plan: Plan) -> bool:
        task = plan.tasks.get(self.task)
        stored = task and task.token == self.token and task.report
        return bool(stored and (stored.status, stored.summary) == (self.report.status, self.report.summary))

    def run(self, decision: Decision) -> None:
        task, changed = held_by(decision, self.task, self.token, self.VERB), self.changes.changed
        tests = [path for path in own(task, self.changes.altered) if scopes.is_test(path)]
        if hidden := [path for path in tests if path not in self.report.assertions]:
            raise Refused(
                f"cannot {self.VERB}: you have changed or removed these tests: {', '.join(hidden[:MOST_FILES])}. "
                "Name each in modifiedAssertions, with the reason"
            )
        stray, files = strays(decision.plan, task, changed), sorted({*task.earlier.files, *own(task, changed)})
        in_all_rounds = {
            "files": tuple(files[:MOST_FILES]),
            "assertions": task.earlier.assertions | self.report.assertions,
        }
        decision.emit(Reported(task=task.id, report=self.report.model_copy(update=in_all_rounds)))
        decision.emit(Audited(fingerprint=self.changes.fingerprint))
        decision.emit(*[Quarantined(task=task.id, files=tuple(stray[:MOST_FILES]))] * bool(stray))


@dataclass(frozen=True)
class Cut(Command):
    """The token is dead at once. The task is given out again only once its holder's turn has ended."""

    VERB, BY = "take the task away", ("planner", "dshd")
    task: str
    token: str
    why: str

    def run(self, decision: Decision) -> None:
        task = decision.task(self.task)
        if task.lease and task.lease.token == self.token:
            decision.emit(LeaseCut(task=task.id, why=self.why))
            if (task.losses + 1) % MOST_LOSSES == 0:
                decision.emit(Held(reason=f"task {task.id} has lost its executor {MOST_LOSSES} times ({self.why})"))


@dataclass(frozen=True)
class Clear(Command):
    VERB, BY = "lift the quarantine", ("planner",)
    task: str
    fingerprint: str | None = None

    def run(self, decision: Decision) -> None:
        if decision.task(self.task).cut:
            raise Refused(f"cannot {self.VERB}: the turn on task {self.task} is still being ended. End your turn")
        if decision.task(self.task).quarantine:
            decision.emit(Quarantined(task=self.task, files=()), Audited(fingerprint=self.fingerprint))


@dataclass(frozen=True)
class Reopen(Command):
    VERB, BY = "reopen the task", ("planner",)
    task: str
    advice: str
    writes: tuple[str, ...] | None = None
    """Other scopes, for a task that could not be done within its own."""

    def is_repeat(self, plan: Plan) -> bool:
        task = plan.tasks.get(self.task)
        return bool(task and not task.report and task.feedback == self.advice)

    def run(self, decision: Decision) -> None:
        task = decision.task(self.task)
        if not task.report:
            raise Refused(f"cannot reopen task {task.id}: it is {decision.plan.state_of(task)}")
        order = task.order.model_copy(update={"writes": task.order.writes if self.writes is None else self.writes})
        graph.refuse(self.VERB, [problem for scope in order.writes if (problem := scopes.problem_of(scope))])
        _repair(decision, {task.id: self.advice}, order)


@dataclass(frozen=True)
class Base(Command):
    """The validator is to judge the workspace as it is now, unless someone has edited it without a lease."""

    VERB, BY = "begin the validation", ("reviewer",)
    changes: Changes
    """Since it was last audited."""

    def run(self, decision: Decision) -> None:
        plan, edited = _under_review(decision, self.VERB), self.changes.altered
        basis = Basis(revision=plan.revision, fingerprint=self.changes.fingerprint)
        if basis == plan.basis:
            return
        decision.emit(ReviewBased(basis=None if edited else basis), Audited(fingerprint=basis.fingerprint))
        if edited:
            owner = max(plan.tasks.values(), key=lambda task: len(own(task, edited)))
            decision.emit(Quarantined(task=owner.id, files=tuple(edited[:MOST_FILES])))
        if plan.basis:
            _note_upset(decision)


@dataclass(frozen=True)
class Note(Command):
    """What a verification command writes, such as its report, does not void the validation that it is part of."""

    VERB, BY = "record the command", ("reviewer",)
    check: Check
    before: str
    after: str

    def run(self, decision: Decision) -> None:
        basis = decision.plan.basis
        if basis and basis.fingerprint == self.before != self.after:
            basis = basis.model_copy(update={"fingerprint": self.after})
            decision.emit(Audited(fingerprint=self.after))
        decision.emit(Checked(check=self.check, basis=basis))


@dataclass(frozen=True)
class Judge(Command):
    VERB, BY = "take the verdict", ("reviewer",)
    verdict: Literal["pass", "fail", "blocked"]
    summary: str
    checks: tuple[tuple[str, bool], ...]
    findings: tuple[Finding, ...]
    fingerprint: str

    def is_repeat(self, plan: Plan) -> bool:
        return self.verdict == "pass" and plan.has_passed

    def run(self, decision: Decision) -> None:
        plan = _under_review(decision, self.VERB)
        if self.verdict == "blocked":
            return decision.emit(Held(reason=f"the validator cannot judge it: {self.summary}"))
        if plan.basis != Basis(revision=plan.revision, fingerprint=self.fingerprint):
            raise Conflict(
                f"cannot {self.VERB}: the workspace or the tasks are not as validation_manifest last found them. "
                "Call it, and check again"
            )
        graph.refuse(self.VERB, self._flaws(plan))
        if self.verdict == "pass":
            verdict = Verdict(passed=True, note=self.summary)
            return decision.emit(*(VerdictGiven(task=name, verdict=verdict) for name in plan.tasks))
        faulty = {
            each.task: [other.text for other in self.findings if other.task == each.task] for each in self.findings
        }
        return _repair(decision, {name: " ".join(texts) for name, texts in faulty.items()})

    def _flaws(self, plan: Plan) -> list[str]:
        criteria, named = duties.criteria_of(plan), [name for name, _ in self.checks]
        flaws = [f"there is no criterion {name}" for name in named if name not in criteria]
        flaws += [f"criterion {name} is checked more than once" for name in criteria if named.count(name) > 1]
        flaws += [f"there is no task {each.task}" for each in self.findings if each.task not in plan.tasks]
        if self.verdict == "fail":
            return flaws + ["a fail needs a finding, on the task that is to mend it"] * (not self.findings)
        unmet = (name for name, is_required in criteria.items() if is_required and (name, True) not in self.checks)
        flaws += [f"a pass needs criterion {name} to have passed" for name in unmet]
        return flaws + [
            f"a pass cannot have a {each.severity} finding" for each in self.findings if each.severity != "minor"
        ]


@dataclass(frozen=True)
class Finish(Command):
    """If the workspace has moved, the verdicts are void and the validator is asked again."""

    VERB, BY, WHILE = "finish", ("planner", "dshd"), "active"
    summary: str
    fingerprints: tuple[str, ...]

    def is_repeat(self, plan: Plan) -> bool:
        return plan.outcome == "completed"

    def run(self, decision: Decision) -> None:
        plan = decision.plan
        if not (plan.has_passed and plan.basis):
            raise Refused(f"cannot {self.VERB}: the validator has not passed plan {plan.id} as it is now")
        if set(self.fingerprints) == {plan.basis.fingerprint}:
            return decision.close("completed", self.summary)
        decision.void_review()
        return _note_upset(decision)


def _note_upset(decision: Decision) -> None:
    decision.emit(Audited(fingerprint=decision.plan.audited, is_an_upset=True))
    if decision.plan.upsets % MOST_UPSETS == 0:
        decision.emit(Held(reason=f"the workspace has changed {MOST_UPSETS} times under the validator"))


def _under_review(decision: Decision, verb: str) -> Plan:
    if not decision.plan.under_review:
        raise Refused(f"cannot {verb}: plan {decision.plan.id} is not ready for it. End your turn")
    return decision.plan


def _repair(decision: Decision, feedback: dict[str, str], order: Order | None = None) -> None:
    decision.void_review()
    tasks = [decision.task(name) for name in feedback]
    if spent := [task for task in tasks if task.repairs >= MOST_REPAIRS]:
        decision.emit(
            *(VerdictGiven(task=task.id, verdict=Verdict(passed=False, note=feedback[task.id])) for task in tasks)
        )
        return decision.close("failed", f"Task {spent[0].id} is still wrong after {MOST_REPAIRS} repairs.")
    return decision.emit(
        *(
            TaskReopened(task=task.id, feedback=feedback[task.id], repairs=task.repairs + 1, order=order)
            for task in tasks
        )
    )
