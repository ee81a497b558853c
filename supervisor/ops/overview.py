"""All that the page and the panels show, in one answer that waits until it is news."""

import asyncio
import os
import time
from contextlib import suppress

from pydantic import BaseModel

from ...base.errors import DshdError
from ...base.threads import in_thread
from ...plans.model import Plan
from ...testbed.transcript import Line
from ..evolutions import Evolution
from ..pair import Pair
from ..planning.boardview import BoardView
from ..planning.view import PlanView
from ..timeline import WINDOWS
from ..writer import Change
from . import approvals, changes, repairs, snapshots, status
from .approvals import Requests
from .snapshots import Listed
from .status import Status
from .table import Arguments, Call, Result, argument, operation

LOOK_SECONDS = 0.1
MOST_WAIT_SECONDS = 25
MOST_LISTED = 50
MOST_PLANS = 10  # that have ended


class Since(Arguments):
    version: str | None = argument(None, "VERSION", "that of an earlier answer: wait up to 25 s for another")


class Restart(BaseModel):
    """How the present run of main came about."""

    time: float
    reason: str
    """As in `dshd_restarts_total`."""
    ok: bool
    detail: str
    undo: str | None


class Overview(Result):
    version: str
    now: float
    status: Status
    timeline: list[tuple[float, str]]
    uptime: list[tuple[int, float | None]]
    """The share of the last so many seconds."""
    restart: Restart | None
    last_change: str | None
    """What `undo` would take back."""
    expect: str | None
    """Stands for that change."""
    snapshots: list[Listed]
    incidents: list[repairs.Told]
    evolutions: list[Evolution]
    approvals: Requests
    has_twin: bool
    transcript: list[Line]
    plans: list[PlanView]
    boards: list[BoardView]

    def __str__(self) -> str:
        return "The overview is for programs: add --json. `dshd ctl url` prints the link to its page."


@operation("overview", agent="free")
async def overview(call: Call, arguments: Since) -> Overview:
    """Print all that dshd's page shows, with the newest 50 of each list."""
    pair, parts = call.pair, call.pair.main
    version = await news(call, arguments.version)
    plans = await _plans(pair)
    incidents = await repairs.incidents(call, repairs.Which())
    assert isinstance(incidents, repairs.Incidents)
    evolutions = (await changes.evolutions(call, Arguments())).evolutions
    return Overview(
        version=version,
        status=await status.gather(pair),
        timeline=[*pair.timeline.spans.starts],
        uptime=[(window, pair.timeline.spans.uptime(time.time(), window)) for window in WINDOWS],
        restart=_restart(pair, evolutions, incidents.incidents, parts.writer.last),
        expect=parts.writer.last and parts.writer.last.after,
        last_change=parts.writer.last and parts.writer.last.what,
        snapshots=await _snapshots(call),
        incidents=incidents.incidents,
        evolutions=evolutions,
        approvals=await approvals.approvals(call, approvals.Maybe()),
        has_twin=pair.baseline.is_set,
        transcript=await in_thread(pair.transcript.tail, MOST_LISTED),
        plans=[PlanView(**PlanView.fields_of(each, pair.conductor)) for each in plans if each.charter.kind != "board"],
        boards=[BoardView.of(each, pair.conductor) for each in plans if each.charter.kind == "board"],
        now=time.time(),
    )


async def news(call: Call, seen: str | None) -> str:
    """The version, once it is another, the wait is over, or the caller has gone."""
    deadline = time.monotonic() + MOST_WAIT_SECONDS
    # Looking is cheap and only happens while a page is on view. Having every part announce its changes would miss some.
    while (version := _version(call.pair)) == seen and time.monotonic() < deadline and not call.line.hung_up.is_set():
        await asyncio.sleep(LOOK_SECONDS)
    return version


def _version(pair: Pair) -> str:
    main, taken = pair.main, None
    with suppress(DshdError):
        taken = main.site.store.revision
    sides = [
        (side.state, side.keeper.waiting_for, str(side.keeper.fault), side.recovery.resting, side.site.troubles)
        for side in (main, pair.testbed)
    ]
    lives = [
        (life.instance.pid, life.fitness, life.cause_of_silence, life.greeting, [each.result for each in life.chain])
        for side in (main, pair.testbed)
        if (life := side.keeper.life)
    ]
    spare = (main.gate.instance, pair.testbed.gate.instance, main.spare.standby.instance)
    others = [each and (each.pid, each.announced.is_set()) for each in spare]
    seats = [
        (found.state, found.stop)
        for plan in pair.plans.live.values()
        for seat in plan.seats.values()
        for found in [pair.conductor.liveness_of(plan, seat)]
    ]
    ledgers = [each.saves for each in (main.recovery.history, main.evolver.history, pair.errands.history)]
    marks = (
        main.known_good.mark,
        main.writer.last,
        main.next_boot.findings,
        pair.resumer.interrupted,
    )
    counts = (pair.plans.commits, pair.transcript.appends, taken, pair.timeline.spans.starts[-1:])
    return f"{hash(repr((os.getpid(), sides, lives, others, seats, ledgers, marks, counts))):x}"


async def _snapshots(call: Call) -> list[Listed]:
    try:
        listed = (await snapshots.snapshots(call, Arguments())).snapshots
    except DshdError:
        return []  # `status` says what is wrong with the store
    return [each for each in listed[:-MOST_LISTED] if each.last_known_good] + listed[-MOST_LISTED:]


async def _plans(pair: Pair) -> list[Plan]:
    plans = pair.plans
    try:
        headings = [*await plans.newest(MOST_PLANS), *await plans.newest(MOST_PLANS, boards=True)]
    except DshdError:
        return list(plans.live.values())
    readable_plans: list[Plan] = []
    for heading in headings:
        with suppress(DshdError):  # `status` names a damaged plan, which must not hide the others
            readable_plans.append(await plans.get(heading.id))
    return readable_plans


def _restart(
    pair: Pair, evolutions: list[Evolution], incidents: list[repairs.Told], last: Change | None
) -> Restart | None:
    if not (ended := pair.main.keeper.last_end):
        return None
    when, reason, detail = ended
    ok, undo = not detail, None
    evolved = next((each for each in reversed(evolutions) if each.change), None)
    is_its_rollback = evolved and reason == "rollback" and last and last.what == f"rolled back evolve {evolved.id}"
    if evolved and (reason == "evolve" or is_its_rollback):
        ok, detail = not is_its_rollback, str(evolved)
        undo = "dshd ctl undo" if ok and last == evolved.change else None
    elif reason == "recovery" and incidents:
        ok, detail, undo = False, incidents[-1].headline, incidents[-1].undo
    elif reason in ("rollback", "undo") and last:
        detail, undo = f"dshd {last.what}", "dshd ctl undo"
    return Restart(time=when, reason=reason, ok=ok, detail=detail, undo=undo)
