"""`dshd ctl plan`: the operator's side of every kind of plan."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pydantic import Field

from ...base.errors import Refused
from ...base.threads import in_thread
from ...harness.bridge import Feature
from ...plans import commands, graph, planfile
from ...plans.decide import OPERATOR, Actor, Command
from ...plans.founding import Draft
from ...plans.model import POLICIES, Plan, Route, Verdict
from ...plans.store import Heading
from ..planning.routes import from_wire
from ..planning.view import PlanView
from ..site import local_time
from .table import Arguments, Call, Result, argument, operation

MOST_NOTE_CHARACTERS = 4000

Note = Annotated[str, Field(max_length=MOST_NOTE_CHARACTERS)]


class File(Arguments):
    file: str = argument(..., "FILE", "YAML or JSON", min_length=1)


class Count(Arguments):
    count: int = argument(20, "-n COUNT", "how many of the newest, besides all that are open", ge=0, le=10_000)


class Which(Arguments):
    id: int = argument(..., "ID", "a plan's number", ge=0, lt=1 << 53)


class Judgement(Which):
    task: str | None = argument(None, "TASK", "one task; all that are finished by default")
    fail: bool = argument(False, "--fail", "fail it, which ends the plan")
    note: Note = argument("", "-m TEXT", "why")


class Why(Which):
    note: Note = argument("", "-m TEXT", "why")


class Chosen(Which):
    model: str | None = argument(None, "MODEL", "a model, or `provider/model`")
    effort: str | None = argument(None, "--effort LEVEL", "its thinking effort")


class Shown(PlanView, Result):
    @classmethod
    def of(cls, call: Call, plan: Plan) -> "Shown":
        return cls(**cls.fields_of(plan, call.pair.conductor))


class Listed(Result):
    plans: list[Heading]

    def __str__(self) -> str:
        lines = (
            f"{each.id:4}  {local_time(each.created)}  {each.kind:6}{each.outcome or 'open':10}"
            + " ".join(each.title.split())
            for each in self.plans
        )
        return "\n".join(lines) or "There is no plan yet. `dshd ctl plan create FILE` makes one."


def _get_required_features(draft: Draft) -> list[Feature]:
    features: list[Feature] = ["plans"]
    if draft.charter.kind == "pair":
        features.append("presets")
    if draft.charter.checks:
        features.append("verification commands")
    return features


async def found(call: Call, draft: Draft, planner: Actor, problems: Sequence[str] = ()) -> Plan:
    """`problems` are those that the caller has found already, and are named with any others."""
    if call.chat:
        if call.chat.principal != call.chat.id:
            raise Refused("cannot make a plan for a subagent: only a chat of its own can be told how it goes")
        own = {"access": call.chat.access, "planner_route": from_wire(call.chat.route)}
        draft = replace(draft, charter=draft.charter.model_copy(update=own))
    life = call.pair.main.keeper.life
    if life and (reason := life.get_unsupported_reason(*_get_required_features(draft))):
        raise Refused(f"cannot make the plan: {reason}")
    routes = (draft.charter.route, draft.charter.reviewer_route, *(order.route for order in draft.orders))
    problems = [*problems, *(each.text for each in draft.problems), *await call.pair.conductor.unusable(*routes)]
    graph.refuse("make the plan", problems)
    call.pair.plans.refuse_if_it_holds_the_home(draft, planner)
    if POLICIES[draft.charter.kind].guards_workspace:
        draft = replace(draft, fingerprint=await call.pair.audits.begin(draft.charter.workspace))
    return await call.pair.plans.found(draft, planner)


async def _command(call: Call, number: int, command: Command) -> Shown:
    await _not_a_board(call, number)
    return Shown.of(call, await call.pair.plans.do(number, OPERATOR, command))


async def _not_a_board(call: Call, number: int) -> Plan:
    plan = await call.pair.plans.get(number)
    if plan.charter.kind == "board":
        raise Refused(f"cannot use plan {number}: it is the board of {plan.charter.workspace}. See `dshd ctl board`")
    return plan


@operation("plan create", agent="never")
async def create(call: Call, arguments: File) -> Shown:
    """Start a plan from a file, with you as its planner."""
    draft = await in_thread(planfile.read, Path(call.folder, arguments.file), Path(call.folder))
    return Shown.of(call, await found(call, draft, OPERATOR))


@operation("plan list", agent="free", tool="double_plans", route_only=True, only_looks=True, main_only=True)
async def listing(call: Call, arguments: Count) -> Listed:
    """List the plans."""
    return Listed(plans=await call.pair.plans.newest(arguments.count))


@operation("plan show", agent="free", tool="double_plan", route_only=True, only_looks=True, main_only=True)
async def show(call: Call, arguments: Which) -> Shown:
    """Show a plan's tasks, and whether each of its seats is alive."""
    return Shown.of(call, await _not_a_board(call, arguments.id))


@operation("plan verify", agent="never")
async def verify(call: Call, arguments: Judgement) -> Shown:
    """Confirm the finished tasks of a pair that you are the planner of, or fail one."""
    verdict = Verdict(passed=not arguments.fail, note=arguments.note)
    return await _command(call, arguments.id, commands.Verify(arguments.task, verdict))


@operation("plan hold", agent="never")
async def hold(call: Call, arguments: Why) -> Shown:
    """Let no further task of a plan start, and send its chats nothing. `plan resume` undoes it."""
    return await _command(call, arguments.id, commands.Hold(arguments.note or "the operator has asked for that"))


@operation("plan resume", agent="never")
async def resume(call: Call, arguments: Which) -> Shown:
    """Have a plan go on with fresh budgets, after a hold, a Stop or a lasting error."""
    return await _command(call, arguments.id, commands.Resume())


@operation("plan retry", agent="never")
async def retry(call: Call, arguments: Which) -> Shown:
    """Run again what failed, was skipped or was cancelled. What has succeeded stays."""
    return await _command(call, arguments.id, commands.Retry())


@operation("plan cancel", agent="never")
async def cancel(call: Call, arguments: Why) -> Shown:
    """End a plan, and interrupt its executors. `plan retry` takes it up again."""
    return await _command(call, arguments.id, commands.Cancel(arguments.note))


@operation("plan model", agent="never")
async def model(call: Call, arguments: Chosen) -> Shown:
    """Choose the Challenger's model for a pair's next plans, by naming its last. The home's default stays."""
    plan, route = await call.pair.plans.get(arguments.id), Route(model=arguments.model, effort=arguments.effort)
    challenger = plan.seats.get("challenger")
    if challenger is None or (last := await call.pair.plans.last_with(challenger.session, "pair")) is None:
        raise Refused(f"cannot choose the model: plan {plan.id} is not a pair's")
    graph.refuse("choose the model", await call.pair.conductor.unusable(route))
    return await _command(call, last.id, commands.Choose(route))
