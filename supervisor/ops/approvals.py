"""The queue of agents' requests, and a person's word on them."""

import textwrap
from itertools import islice

from pydantic import BaseModel

from ...base.errors import Refused
from ...base.threads import in_thread
from ..errands import Errand, State
from ..site import local_time
from . import dispatch
from .table import Arguments, Call, Done, Result, argument, operation

MOST_RECENT = 10


class Maybe(Arguments):
    id: int | None = argument(None, "ID", "one request, whatever has become of it")


class Which(Arguments):
    id: int = argument(..., "ID", "a request's number")


class Shown(BaseModel):
    id: int
    created: float
    state: State
    who: str
    what: str
    details: str
    outcome: str
    succeeded: bool

    @classmethod
    def of(cls, errand: Errand) -> "Shown":
        return cls.model_validate(errand, from_attributes=True)

    def __str__(self) -> str:
        below = textwrap.indent(self.outcome or self.details, " " * 6)
        return f"{self.id:4}  {local_time(self.created)}  {self.state:9}{self.who}: {self.what}\n{below}".rstrip()


class Requests(Result):
    approvals: list[Shown]
    """Those that wait, or the one that was asked for."""
    recent: list[Shown] = []

    def __str__(self) -> str:
        waits = any(each.state == "waiting" for each in self.approvals)
        hint = ["`dshd ctl approve ID` carries one out, and `dshd ctl reject ID` turns it down."] * waits
        return "\n".join([*map(str, self.approvals), *hint]) or "No request waits for approval."


@operation("approvals", agent="free", tool="double_approvals", only_looks=True, route_only=True)
async def approvals(call: Call, arguments: Maybe) -> Requests:
    """List what agents have asked for and a person has yet to approve, with the changes that each would make."""
    errands = call.pair.errands
    if arguments.id is not None:
        return Requests(approvals=[Shown.of(errands.get(arguments.id))])
    others = (each for each in errands.history.newest_first() if each.state != "waiting")
    recent = await in_thread(lambda: list(islice(others, MOST_RECENT)))
    return Requests(approvals=[*map(Shown.of, errands.waiting)], recent=[*map(Shown.of, reversed(recent))])


@operation("approve", agent="never")
async def approve(call: Call, arguments: Which) -> Result:
    """Carry out an agent's request, with the bytes as they were when it asked. Its chat is told the outcome."""
    errand = _waiting(call, arguments.id)
    call.pair.note(call.who, f"approve {errand.id}", f"approved {errand.what}")
    return await dispatch.carry_out(call.pair, errand, call.line)


@operation("reject", agent="never")
async def reject(call: Call, arguments: Which) -> Done:
    """Turn an agent's request down."""
    errand = _waiting(call, arguments.id)
    await dispatch.reject(call.pair, errand, call.who)
    return Done(message=f"Rejected request {errand.id}: {errand.what}.")


def _waiting(call: Call, wanted: int) -> Errand:
    if (errand := call.pair.errands.get(wanted)).state != "waiting":
        raise Refused(f"cannot decide request {wanted}: it is {errand.state} already")
    return errand
