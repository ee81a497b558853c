"""Following what the twins have done and said."""

import textwrap

from ...base.threads import in_thread
from ...harness.turns import Saying
from ...testbed.transcript import Line
from .. import messenger
from ..site import local_time
from .table import Arguments, Call, Result, argument, operation

MOST_CHARACTERS = 2000


class Count(Arguments):
    count: int = argument(20, "N", "how many entries", ge=0, le=10_000)


class Entries(Result):
    entries: list[Line]

    def __str__(self) -> str:
        told = (
            f"{local_time(each.time)}  {each.who}: {_hanging(each.what)}\n"
            f"    {'->' if each.ok else 'FAILED:'} {_hanging(each.outcome)}"
            for each in self.entries
        )
        return "\n".join(told) or "The transcript is empty."


class Threads(Result):
    main: list[Saying] | None
    testbed: list[Saying] | None
    """None while that dsh is not there to ask."""

    def __str__(self) -> str:
        lines: list[str] = []
        for name, said in (("main", self.main), ("the twin", self.testbed)):
            lines.append(f"In {name}:{' it is not running.' if said is None else '' if said else ' nothing yet.'}")
            lines += [f"  {local_time(each.time)}  {each.kind}: {_hanging(each.text)}" for each in said or ()]
        return "\n".join(lines)


@operation("comm", agent="free", tool="twin_log", only_looks=True)
async def comm(call: Call, arguments: Count) -> Entries:
    """Show the end of the transcript that both sides share."""
    return Entries(entries=await in_thread(call.pair.transcript.tail, arguments.count))


@operation("twin threads", agent="free", tool="twin_threads", only_looks=True, route_only=True)
async def threads(call: Call, arguments: Arguments) -> Threads:
    """Replay the end of both sides' twin chats, with their tool calls."""
    hide = call.parts.site.redact.foreign_text
    main, testbed = [
        said and [Saying(each.time, each.kind, hide(each.text)[:MOST_CHARACTERS]) for each in said]
        for said in (await messenger.replay(call.pair.main), await messenger.replay(call.pair.testbed))
    ]
    return Threads(main=main, testbed=testbed)


def _hanging(text: str) -> str:
    """Indented, so that no line of it can pass for an entry."""
    return textwrap.indent(text, " " * 7).lstrip()
