"""Making a plan: its seats and its first tasks. Pure."""

import shlex
from dataclasses import dataclass

from . import duties, graph
from .decide import Actor, Decision, chat_for, settle
from .events import Audited, Created, Held, SeatBound, TaskAdded, apply
from .model import Charter, Order, Plan, Role, Route, Seat

MOST_EXECUTORS = 3
MOST_WORKERS = 16
USUAL_CONCURRENCY = {"pair": 1, "dag": 4, "party": MOST_EXECUTORS, "board": 1}
MOST_CONCURRENCY = USUAL_CONCURRENCY | {"dag": MOST_WORKERS}
MOST_BRIEF_CHARACTERS = graph.MOST_INSTRUCTION_CHARACTERS

CHALLENGER = "challenger"


@dataclass(frozen=True)
class Draft:
    charter: Charter
    orders: tuple[Order, ...] = ()
    fingerprint: str | None = None
    """Of the workspace, where it is guarded."""

    @property
    def problems(self) -> list[graph.Problem]:
        charter, most = self.charter, MOST_CONCURRENCY[self.charter.kind]
        flaws = {
            "title": "it has no title" * (not charter.title.strip())
            or f"its title is over {graph.MOST_TITLE_CHARACTERS} characters"
            * (len(charter.title) > graph.MOST_TITLE_CHARACTERS),
            "brief": f"its brief is over {MOST_BRIEF_CHARACTERS} characters"
            * (len(charter.brief) > MOST_BRIEF_CHARACTERS),
            "tasks": "it has no tasks" * (not self.orders and charter.kind in ("pair", "dag")),
            "concurrency": f"a {charter.kind} runs 1 to {most} tasks at once" * (not 1 <= charter.concurrency <= most),
        }
        flaws["checks"] = "; ".join(filter(None, map(_flaw_of_check, charter.checks)))
        own = [graph.Problem(None, field, text) for field, text in flaws.items() if text]
        return own + graph.problems(charter.kind, self.orders)

    @property
    def chained(self) -> tuple[Order, ...]:
        """In a pair, each task needs the one before."""
        if self.charter.kind != "pair":
            return self.orders
        before = [(), *((order.id,) for order in self.orders)]
        return tuple(
            order.model_copy(update={"needs": needs}) for order, needs in zip(self.orders, before, strict=False)
        )

    def is_that_of(self, plan: Plan) -> bool:
        named = {name for name, value in self.charter if value and name not in ("access", "planner_route")}
        same = plan.charter.model_dump(include=named) == self.charter.model_dump(include=named)
        return same and tuple(task.order for task in plan.tasks.values()) == self.chained


def _flaw_of_check(command: str) -> str | None:
    """They run with no shell, where an operator would silently become an argument."""
    try:
        words = list(shlex.shlex(command, posix=False, punctuation_chars=True))
    except ValueError as error:
        return f"the command {command!r} cannot be read: {error}"
    if not words or "=" in command.split()[0] or any(set(word) <= set("();<>|&") for word in words):
        return f"the command {command!r} must be one program and its arguments. Put anything more in a script"
    return None


def found(draft: Draft, number: int, key: str, planner: Actor, earlier: Plan | None, now: float) -> Decision:
    """`earlier` is this planner's last plan of the kind. A pair takes its Challenger, and the model chosen for it."""
    graph.refuse("make the plan", [problem.text for problem in draft.problems])
    charter = draft.charter
    kept = earlier.seats.get(CHALLENGER) if earlier else None
    if earlier and kept and not charter.route:
        charter = charter.model_copy(update={"route": earlier.charter.route or Route()})
    created = Created(id=number, key=key, charter=charter)
    decision = Decision(apply(None, created, now), planner, now, [created])

    def seat(name: str, session: str | None, *roles: Role) -> None:
        decision.emit(SeatBound(seat=Seat(name=name, roles=roles, session=session)))

    match charter.kind:
        case "pair":
            seat("endeavour", planner.session, "planner", "reviewer")
            seat(CHALLENGER, kept.session if kept else chat_for(decision.plan, CHALLENGER), "executor")
        case "dag":
            seat("caller", planner.session, "planner")
        case "party":
            seat("commander", planner.session, "planner")
            for place in range(1, charter.concurrency + 1):
                seat(f"executor-{place}", chat_for(decision.plan, "executor"), "executor")
            seat("validator", chat_for(decision.plan, "validator"), "reviewer")
        case "board":
            seat("keeper", planner.session, "planner", "executor", "reviewer")
    decision.emit(*(TaskAdded(order=order) for order in draft.chained))
    decision.emit(*[Audited(fingerprint=draft.fingerprint)] * bool(draft.fingerprint))
    if charter.wants_review and draft.orders:
        decision.emit(Held(reason=duties.AWAITS_A_PERSON))
    decision.informed.add(decision.plan.planner.name)
    settle(decision)
    return decision
