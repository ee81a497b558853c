"""The status board: its tools, and `dshd ctl board`. Every chat pays for the tools' help, so it is terse."""

import asyncio
import time
from pathlib import Path

from pydantic import Field

from ...base.errors import NotFound, Refused
from ...base.threads import in_thread
from ...plans import board
from ...plans.board import MOST_TURNS, Author, Edit
from ...plans.decide import DSHD, OPERATOR, SEAT_CHATS
from ...plans.model import Plan
from ..planning import boardfiles
from ..planning.boardview import BoardView
from .seats import Lenient, MaybeAsText, chat_of, seat_tool
from .table import Arguments, Call, Done, Result, argument, operation

MOST_LISTED = 10

_PUBLISHING = asyncio.Lock()


class Place(Arguments):
    dir: str | None = argument(None, "DIR", "the board's folder; the current one by default")


class Refill(Place):
    quota: int | None = argument(
        None, "--quota TURNS", f"a new quota, up to {MOST_TURNS}, which no agent can raise", ge=0, le=MOST_TURNS
    )


class Where(Lenient):
    cwd: str | None = None


class Beginning(Where):
    title: str | None = None
    verifyHint: str | None = None
    phase: str | None = None
    goal: str | None = None
    quota: int | None = Field(
        default=None, ge=0, le=MOST_TURNS, description=f"turns to auto-continue, max {MOST_TURNS}, if asked to"
    )


class Steps(Where):
    next: MaybeAsText[list[str]] = Field(max_length=100)


class Item(Where):
    summary: str


class Phase(Where):
    phase: str


class Finish(Item):
    verify: str | None = Field(default=None, description="how you checked")
    rotateNext: bool = Field(default=False, description="ends the current item")


class Reason(Where):
    reason: str
    gate: bool = Field(default=False, description="only a person lifts it")


class Switch(Where):
    enabled: bool


class Shown(BoardView, Result):
    warnings: list[str] = []

    def __str__(self) -> str:
        return "\n".join([super().__str__(), *self.warnings])


def _shown(call: Call, plan: Plan, warnings: list[str]) -> Shown:
    return Shown.of(plan, call.pair.conductor).model_copy(update={"warnings": warnings})


def _text(call: Call, text: str | None) -> str:
    """Secrets go first, because one that has been cut in two is no longer recognised."""
    return board.tidy(call.parts.site.redact(text or ""))


async def _folder(call: Call, cwd: str | None) -> Path:
    chat = chat_of(call)
    return await in_thread(boardfiles.real_folder, chat.folder if cwd else chat.workspace, cwd)


async def _author(call: Call, folder: Path) -> Author:
    chat, branch = chat_of(call), await in_thread(boardfiles.branch_of, folder)
    return Author(chat.id, chat.principal, _text(call, branch) or None)


async def _publish(call: Call, plan: Plan, *, introduce: bool = False) -> list[str]:
    async with _PUBLISHING:  # and the newest state, so that a slow writer cannot put back an older one
        newest = await call.pair.plans.get(plan.id)
        return await in_thread(boardfiles.publish, newest, call.parts.site.redact, introduce=introduce)


async def _write(call: Call, where: Where, edit: Edit, *warnings: str) -> Done:
    plans, folder = call.pair.plans, await _folder(call, where.cwd)
    await in_thread(boardfiles.refuse_unless_writable, folder, chat_of(call))
    turns_on, author = isinstance(edit, board.TurnOn), await _author(call, folder)
    before = await plans.last_in(str(folder), "board")
    if before is None and not turns_on:
        raise NotFound(f"cannot change the board: {folder} has none. status_init starts one")
    before = before or await plans.found(board.draft_for(str(folder)), DSHD)
    plan = await plans.do(before.id, DSHD, board.Write(author, edit))
    remarks = await _publish(call, plan, introduce=turns_on)
    return Done(message=str(_shown(call, plan, [*warnings, *board.doubts(before, author, time.time()), *remarks])))


async def _board_in(call: Call, place: Place) -> Plan:
    folder = await in_thread(boardfiles.real_folder, call.folder, place.dir)
    if plan := await call.pair.plans.last_in(str(folder), "board"):
        return plan
    others = ", ".join(each.workspace for each in await call.pair.plans.newest(MOST_LISTED, boards=True))
    remedy = f"These have one: {others}" if others else "A chat there starts one with status_init"
    raise NotFound(f"cannot find a board in {folder}. {remedy}")


# Before `board`, because ctl takes the first command whose name the words start with.
@operation("board resume", agent="never")
async def resume(call: Call, arguments: Refill) -> Shown:
    """Open a board's gate, lift its block and refill its quota. Its chat goes on, also after a Stop."""
    plan = await call.pair.plans.do((await _board_in(call, arguments)).id, OPERATOR, board.LetGoOn(arguments.quota))
    return _shown(call, plan, await _publish(call, plan))


@operation("board", agent="free", tool="double_board", route_only=True, only_looks=True, main_only=True)
async def show(call: Call, arguments: Place) -> Shown:
    """Show a folder's status board, and whether its chat is alive."""
    return _shown(call, await _board_in(call, arguments), [])


@seat_tool("status_init")
async def init(call: Call, arguments: Beginning) -> Done:
    """Start a status board, for long work."""
    chat = chat_of(call)
    if arguments.quota:
        if chat.is_thread or chat.id.startswith(SEAT_CHATS):
            raise Refused("cannot set a quota here: dshd opened this chat, and tells it when to work")
        # Or each new subfolder would bring a new quota.
        if await _folder(call, arguments.cwd) != await _folder(call, None):
            raise Refused("cannot set a quota there: only the board of its own workspace keeps a chat going")
    given = arguments.title, arguments.phase, arguments.verifyHint, arguments.goal
    title, phase, hint, goal = (text and _text(call, text) for text in given)
    return await _write(call, arguments, board.TurnOn(title, phase, hint, goal, arguments.quota))


@seat_tool("status_get")
async def get(call: Call, arguments: Where) -> Done:
    """Read the board."""
    folder = await _folder(call, arguments.cwd)
    if (plan := await call.pair.plans.last_in(str(folder), "board")) is None:
        return Done(message=f"{folder} has no board. status_init starts one.")
    return Done(message=str(_shown(call, plan, board.doubts(plan, await _author(call, folder), time.time()))))


@seat_tool("status_set_next")
async def set_next(call: Call, arguments: Steps) -> Done:
    """Set up to 3 next steps."""
    return await _write(call, arguments, board.SetNext(tuple(_text(call, item) for item in arguments.next)))


@seat_tool("status_set_inflight")
async def set_inflight(call: Call, arguments: Item) -> Done:
    """Set the item in flight."""
    return await _write(call, arguments, board.SetInFlight(_text(call, arguments.summary)))


@seat_tool("status_clear_inflight")
async def clear_inflight(call: Call, arguments: Where) -> Done:
    """Drop the item in flight."""
    return await _write(call, arguments, board.ClearInFlight())


@seat_tool("status_set_phase")
async def set_phase(call: Call, arguments: Phase) -> Done:
    """Name the phase."""
    return await _write(call, arguments, board.SetPhase(_text(call, arguments.phase)))


@seat_tool("status_mark_done")
async def mark_done(call: Call, arguments: Finish) -> Done:
    """Record an item as done."""
    edit = board.MarkDone(_text(call, arguments.summary), _text(call, arguments.verify), arguments.rotateNext)
    return await _write(call, arguments, edit, *["Say how you checked it, with `verify`."] * (not edit.verify))


@seat_tool("status_block")
async def block(call: Call, arguments: Reason) -> Done:
    """Mark the board blocked."""
    return await _write(call, arguments, board.Block(_text(call, arguments.reason), arguments.gate))


@seat_tool("status_unblock")
async def unblock(call: Call, arguments: Where) -> Done:
    """Lift the block."""
    return await _write(call, arguments, board.Unblock())


@seat_tool("status_set_enabled")
async def set_enabled(call: Call, arguments: Switch) -> Done:
    """Turn the board on or off."""
    return await _write(call, arguments, board.TurnOn() if arguments.enabled else board.TurnOff())


@seat_tool("status_ping")
async def ping(call: Call, arguments: Where) -> Done:
    """Check the board's store."""
    await call.pair.plans.newest(1, boards=True)
    return Done(message="dshd answers, and can read its boards.")
