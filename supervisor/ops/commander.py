"""The tools of a party's commander."""

from typing import Annotated

from pydantic import Field

from ...base.errors import Refused
from ...plans import commands, graph, party
from ...plans.founding import MOST_EXECUTORS, Draft
from ...plans.model import Charter, Criterion, Order, Priority, Route
from .plans import Note, Shown, found
from .seats import CamelCase, MaybeAsText, OnTask, act, actor_of, answer, chat_of, plan_of, seat_tool
from .table import Arguments, Call, Done

Listed = Annotated[list[str], Field(max_length=graph.MOST_ITEMS)]


class Acceptance(CamelCase):
    id: str | None = None
    description: Note
    required: bool = True


class WorkOrder(CamelCase):
    id: str
    title: str
    objective: str = Field(description="all that its executor needs to know")
    acceptance_criteria: list[Acceptance] = Field(min_length=1)
    write_scopes: Listed = Field(default=[], description="folders or globs, relative to the workspace")
    global_commands: Listed = Field(default=[], description="such as an install, which no other task may then run")
    blocked_by: Listed = []
    priority: Priority = "normal"

    @property
    def order(self) -> Order:
        criteria = (
            Criterion(id=each.id or str(number), description=each.description, required=each.required)
            for number, each in enumerate(self.acceptance_criteria, 1)
        )
        return Order(
            id=self.id,
            title=self.title,
            instructions=self.objective,
            criteria=tuple(criteria),
            needs=tuple(self.blocked_by),
            writes=tuple(self.write_scopes),
            commands=tuple(self.global_commands),
            priority=self.priority,
        )


class Forming(CamelCase):
    objective: str
    work_orders: MaybeAsText[list[WorkOrder]] = []
    verification_commands: Listed = Field(default=[], description="those that the validator may have dshd run")
    executors: int = MOST_EXECUTORS
    plan_review: bool = Field(default=False, description="a person looks at the work orders before they start")
    model: str | None = Field(default=None, description="the executors', if the user has named one")
    effort: str | None = None
    validator_model: str | None = None


class Orders(CamelCase):
    work_orders: MaybeAsText[list[WorkOrder]] = Field(min_length=1)


class Advice(OnTask):
    advice: Note = Field(min_length=1)
    write_scopes: Listed | None = Field(default=None, description="in place of those that it had")


class Turn(OnTask):
    turn_id: int


class Summary(CamelCase):
    result_summary: Note = Field(min_length=1)


class Reason(CamelCase):
    reason: Note = ""


@seat_tool("party_start", "party")
async def start(call: Call, arguments: Forming) -> Done:
    """Form a party for an objective, with its work orders, which start as soon as their needs are met."""
    charter = Charter(
        kind="party",
        title=arguments.objective.strip().partition("\n")[0][:80],
        brief=arguments.objective,
        workspace=chat_of(call).workspace,
        route=Route(model=arguments.model, effort=arguments.effort),
        reviewer_route=Route(model=arguments.validator_model),
        concurrency=arguments.executors,
        checks=tuple(arguments.verification_commands),
        wants_review=arguments.plan_review,
    )
    plan = await found(call, Draft(charter, tuple(each.order for each in arguments.work_orders)), actor_of(call))
    return answer(call, plan, f"The party is formed, as plan {plan.id}.")


@seat_tool("party_assign", "party")
async def assign(call: Call, arguments: Orders) -> Done:
    """Add work orders, which dshd gives to free executors."""
    return await act(call, "party", party.Add(tuple(each.order for each in arguments.work_orders)), "They are added.")


@seat_tool("party_status", "party", "executor", "validator")
async def status(call: Call, arguments: Arguments) -> Done:
    """Show the party's tasks and seats, and what you owe."""
    plan = await plan_of(call, "party")
    return answer(call, plan, f"{Shown.of(call, plan)}\n")


@seat_tool("party_reopen", "party")
async def reopen(call: Call, arguments: Advice) -> Done:
    """Send a submitted task back, as one of its three repair rounds."""
    writes = None if arguments.write_scopes is None else tuple(arguments.write_scopes)
    return await act(call, "party", party.Reopen(arguments.task_id, arguments.advice, writes), "It is reopened.")


@seat_tool("party_interrupt", "party")
async def interrupt(call: Call, arguments: Turn) -> Done:
    """Take a stalled task from its executor, by the turn that dshd has named."""
    plan, conductor = await plan_of(call, "party"), call.pair.conductor
    task = plan.tasks.get(arguments.task_id)
    if not (task and task.lease):
        raise Refused(f"cannot interrupt task {arguments.task_id}: nobody holds it")
    seat = plan.seats[task.lease.seat]
    state, watch = conductor.liveness_of(plan, seat).state, conductor.watch_of(plan, seat)
    if state != "stalled" or watch is None or watch.sight.turn != arguments.turn_id:
        raise Refused(f"cannot interrupt {seat.name}: it is not stalled in turn {arguments.turn_id}. It is {state}")
    return await act(call, "party", party.Cut(task.id, task.lease.token, "it stalled"), "Its turn is being ended.")


@seat_tool("party_review_quarantine", "party")
async def review_quarantine(call: Call, arguments: OnTask) -> Done:
    """Accept a task's quarantined files as they are now, once you have looked at them, so that the work goes on."""
    accepted = await call.pair.audits.fingerprint(await plan_of(call, "party"))
    return await act(call, "party", party.Clear(arguments.task_id, accepted), "The quarantine is lifted.")


@seat_tool("party_finish", "party")
async def finish(call: Call, arguments: Summary) -> Done:
    """Complete the run, if the workspace is still as the validator passed it."""
    plan = await call.pair.audits.finish(await plan_of(call, "party"), actor_of(call), arguments.result_summary)
    aborted = "The completion is aborted: the workspace has changed since the validator passed it, so it checks again."
    return answer(call, plan, "" if plan.outcome else aborted)


@seat_tool("party_cancel", "party")
async def cancel(call: Call, arguments: Reason) -> Done:
    """End the run, and interrupt its executors."""
    return await act(call, "party", commands.Cancel(arguments.reason), "")
