"""`orchestrate_tasks`: a graph of tasks, each in a chat of its own, as one blocking call."""

import asyncio
import re

from pydantic import Field, JsonValue

from ...base.errors import DshdError, Refused
from ...plans import commands, duties
from ...plans.decide import DSHD
from ...plans.founding import MOST_WORKERS, USUAL_CONCURRENCY, Draft
from ...plans.model import Charter, Order, Report, Route
from ..planning import roles
from .plans import found
from .seats import CamelCase, MaybeAsText, actor_of, answer, chat_of, plan_of, seat_tool
from .table import Call, Done

_ID = re.compile(r"[a-z][a-z0-9-]{0,63}")


class Meta(CamelCase):
    name: str
    description: str = ""


class Node(CamelCase):
    id: str = Field(description="lowercase-kebab-case")
    title: str = ""
    prompt: str = Field(default="", description="all that it needs to know: it has not seen this chat")
    depends_on: list[str] = []
    provider: str | None = None
    model: str | None = None
    output_schema: dict[str, JsonValue] | None = None


class Graph(CamelCase):
    meta: MaybeAsText[Meta]
    tasks: MaybeAsText[list[Node]]
    concurrency: int = Field(default=USUAL_CONCURRENCY["dag"], description=f"up to {MOST_WORKERS}")


class Returned(CamelCase):
    value: MaybeAsText[dict[str, JsonValue]]


@seat_tool("orchestrate_tasks", stops_with_caller=True, defers_pruning=False)
async def orchestrate(call: Call, arguments: Graph) -> Done:
    """Run up to 64 tasks in parallel chats, each given the results of those it depends on, and return all results.

    A failure skips the tasks that depend on it.
    """
    chat, plans = chat_of(call), call.pair.plans
    if chat.id.startswith(tuple(each.chats for each in roles.SEATS.values())):
        raise Refused("cannot orchestrate from a seat of a graph or a party. Do the work here")
    charter = Charter(
        kind="dag",
        title=arguments.meta.name,
        brief=arguments.meta.description,
        workspace=chat.workspace,
        concurrency=arguments.concurrency,
    )
    orders = tuple(
        Order(
            id=node.id,
            title=node.title,
            instructions=node.prompt,
            needs=tuple(node.depends_on),
            route=Route(provider=node.provider, model=node.model),
            output_schema=node.output_schema,
        )
        for node in arguments.tasks
    )
    odd = [f"task {each.id[:64]}: its id must match {_ID.pattern}" for each in orders if not _ID.fullmatch(each.id)]
    number = (await found(call, Draft(charter, orders), actor_of(call), odd)).id
    try:
        await call.pair.main.pulse.until(lambda: number not in plans.live or plans.live[number].outcome)
    except asyncio.CancelledError:
        if (
            call.line.stopped.is_set()
        ):  # any other end of the call leaves the run going, and its result comes as a message
            await plans.do(number, DSHD, commands.Cancel("Its caller was stopped."))
        raise
    plan = await plans.get(number)
    if message := plan.message_for(plan.planner):
        await plans.do(number, DSHD, commands.Settle(message.id, was_delivered=False))
    if plan.outcome == "cancelled":
        raise DshdError(duties.ending(plan))
    return Done(message=duties.ending(plan))


@seat_tool("task_result", "worker")
async def result(call: Call, arguments: Returned) -> Done:
    """Hand in your task's result, if the task has a JSON Schema for it."""
    plan = await plan_of(call, "dag")
    seat = plan.seat_of(chat_of(call).id)
    task = seat and plan.task_of(seat)
    if task is None:
        return answer(call, plan, "Your task has its result already.")
    if task.order.output_schema is None:
        raise Refused("cannot take that result: this task has no schema, so your last reply is its result")
    await call.pair.plans.do(plan.id, actor_of(call), commands.Submit(task.id, Report(value=arguments.value)))
    return Done(message="It is recorded. End your turn now.")
