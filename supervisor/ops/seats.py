"""What the tools of every seat share. A caller's authority is that of its chat, as the bridge reports it."""

import json
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from pydantic import BeforeValidator, ConfigDict
from pydantic.alias_generators import to_camel

from ...base.errors import Refused
from ...harness.bridge import Chat
from ...plans import duties
from ...plans.decide import Actor, Command
from ...plans.model import Kind, Plan
from .plans import Note
from .table import Arguments, Call, Done, Handler, operation

T = TypeVar("T")


def _parsed(value: Any) -> Any:
    return json.loads(value, strict=False) if isinstance(value, str) else value


def _joined(value: Any) -> Any:
    return "\n".join(map(str, value)) if isinstance(value, list) else value  # pyright: ignore


MaybeAsText = Annotated[T, BeforeValidator(_parsed)]
Lines = Annotated[Note, BeforeValidator(_joined)]


class Lenient(Arguments):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class CamelCase(Lenient):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)


class OnTask(CamelCase):
    task_id: str


def seat_tool(name: str, *seats: str, **traits: Any) -> Callable[[Handler], Handler]:
    """A tool with no command and no route. It is offered in the chats of those seats, or without any, in all."""
    return operation(name, agent="free", tool=name, seats=seats, tool_only=True, main_only=True, **traits)


def chat_of(call: Call) -> Chat:
    if call.chat is None:
        raise Refused("cannot do that from here: it is a tool, and only works inside a chat")
    return call.chat


def actor_of(call: Call) -> Actor:
    return Actor("chat", chat_of(call).id)


async def plan_of(call: Call, kind: Kind) -> Plan:
    if plan := await call.pair.plans.last_with(chat_of(call).id, kind):
        return plan
    raise Refused("cannot do that: this chat has no seat in any plan")


async def act(call: Call, kind: Kind, command: Command, done: str) -> Done:
    plan = await plan_of(call, kind)
    return answer(call, await call.pair.plans.do(plan.id, actor_of(call), command), done)


def answer(call: Call, plan: Plan, done: str) -> Done:
    """It always says what the caller owes next."""
    seat = plan.seat_of(chat_of(call).id)
    if seat and duties.duty_of(plan, seat):
        return Done(message=f"{done}\n\n{duties.words_for(plan, seat)}")
    if plan.outcome:
        return Done(message=f"{done} {duties.ending(plan)}".strip())
    held = f" Plan {plan.id} is on hold, because {plan.hold}." if plan.hold else ""
    return Done(message=f"{done}{held} End your turn now: dshd sends a message when there is more for you to do.")
