"""Making the twin, waking it, and keeping it in step with main."""

from typing import Literal

from ...base.threads import in_thread
from ...harness.home import CREDENTIALS, EXTERNAL
from ...testbed import twin
from ...testbed.gate import Report
from ...testbed.hometree import HomeTree
from .. import diffs
from ..callers import Caller
from ..pair import Pair
from ..site import Side, local_time
from ..writer import Request
from . import lifecycle
from .lifecycle import MainNow, Now
from .snapshots import Difference, outcome_for_main
from .table import Arguments, Call, Done, Result, argument, operation


def _the_twin(_: Call) -> Side:
    return "testbed"


_ON_MAIN = {"main_only": True, "transcribed": True, "acts_on": _the_twin}


class Review(Arguments):
    review: bool = argument(False, "--review", "as for an approval: hide nothing that could run")


class Refreshed(Done):
    changed: list[str]
    before: str | None
    ok: bool

    @property
    def succeeded(self) -> bool:
        return self.ok


class Common(Result):
    id: str
    created: float
    reason: str
    changed_on_main: list[str]
    changed_in_twin: list[str]

    def __str__(self) -> str:
        return (
            f"The baseline is {self.id}, from {local_time(self.created)} ({self.reason}). Since then, "
            f"{len(self.changed_on_main)} file(s) changed on main, and {len(self.changed_in_twin)} in the twin."
        )


@operation("testbed init", agent="free", tool="twin_init", **_ON_MAIN)
async def init(call: Call, arguments: Arguments) -> Done:
    """Make the twin: a second home with main's configuration and plugins, and chats of its own."""
    home = call.pair.testbed.site.home.path
    if await _make(call.pair, call.report):
        return Done(message=f"Made the twin in {home}. `dshd ctl testbed up` wakes it.")
    return Done(message=f"There is a twin in {home} already. `dshd ctl testbed reset` makes it as main is.")


@operation("testbed up", agent="free", tool="twin_up", **_ON_MAIN)
async def up(call: Call, arguments: Arguments) -> MainNow:
    """Wake the twin, and make it first if there is none."""
    pair = call.pair
    await _make(pair, call.report)
    if pair.twin.keeper.life is None:
        await in_thread(pair.twin.chosen.switch_to, await pair.main.chosen.get())
    return await lifecycle.start_side(pair.twin)


@operation("testbed down", tool="twin_down", **_ON_MAIN)
async def down(call: Call, arguments: Arguments) -> MainNow:
    """Stop the twin. Its files and chats stay."""
    return await lifecycle.stop_side(call.pair.twin, "testbed up")


@operation("testbed restart", transcribed=True, acts_on=_the_twin, restarts=_the_twin)
async def restart(call: Call, arguments: Now) -> MainNow:
    """Restart the twin once its running turns are done."""
    return await lifecycle.restart_side(call.pair.twin, call.report, now=arguments.now)


@operation("testbed sync", tool="twin_sync", restarts=_the_twin, **_ON_MAIN)
async def sync(call: Call, arguments: Now) -> Refreshed:
    """Bring main's changes into the twin, and keep the twin's own. A true conflict refuses it."""
    return await _refresh(call, "sync", now=arguments.now)


@operation("testbed reset", tool="twin_reset", restarts=_the_twin, **_ON_MAIN)
async def reset(call: Call, arguments: Now) -> Refreshed:
    """Make the twin as main is now, dropping its delta. A snapshot keeps that, and its chats stay."""
    return await _refresh(call, "reset", now=arguments.now)


@operation("testbed diff", agent="free", tool="twin_diff", only_looks=True, **_ON_MAIN)
async def diff(call: Call, arguments: Review) -> Difference:
    """Show the twin's delta: what has changed in it since the baseline."""
    pair, site = call.pair, call.pair.twin.site

    def compare() -> Difference:
        common = pair.baseline.get()
        old = site.tree(common.tree)
        new = twin.get_twin_delta(old, site.capture())
        site.learn_secrets(new.config)
        changes = diffs.describe(old, new, site.redact, for_review=arguments.review and call.caller is not Caller.AGENT)
        return Difference(old=common.id, new=None, changes=changes, expect=new.id)

    return await in_thread(compare)


@operation("testbed baseline", agent="free", tool="twin_baseline", only_looks=True, **_ON_MAIN)
async def baseline(call: Call, arguments: Arguments) -> Common:
    """Show the last state that main and the twin had in common, and how far each has moved."""
    pair, site = call.pair, call.pair.twin.site

    def look() -> Common:
        common = pair.baseline.get()
        old = site.tree(common.tree)
        on_main = old.changed_paths(twin.delta(old, pair.crossing.to_twin(pair.main.site.capture())))
        in_twin = old.changed_paths(twin.get_twin_delta(old, site.capture()))
        return Common.model_validate({**vars(common), "changed_on_main": on_main, "changed_in_twin": in_twin})

    return await in_thread(look)


async def _make(pair: Pair, report: Report) -> bool:
    """False if there is one already. The baseline comes last, so a twin that is half made does not count."""
    main, site = pair.main.site, pair.testbed.site

    def keep_existing_files() -> str | None:
        """Return a snapshot of what is left of a twin whose baseline is damaged or was never written."""
        if not (site.home.path / site.home.folder).exists():
            return None
        return site.keep(site.capture(), "before init", None, "the twin before it was made again", anew=True).id

    def clone() -> None:
        tree = pair.crossing.to_twin(original := main.capture())
        site.state.mkdir(mode=0o700, parents=True, exist_ok=True)
        site.store.mirror(tree.id, site.home.path, site.scope)
        pair.crossing.copy_companions(original, site.state, keep_newer=False)
        pair.baseline.begin(tree)

    if pair.baseline.is_set:
        return False
    async with pair.merging:
        if is_new := not pair.baseline.is_set:
            if snapshot := await in_thread(keep_existing_files):
                report(f"the twin has files but no baseline. {site.command(f'rollback {snapshot}')} brings them back")
            await in_thread(clone)
            pair.main.pulse.beat()
        return is_new


async def _refresh(call: Call, verb: Literal["sync", "reset"], *, now: bool) -> Refreshed:
    pair, parts, site = call.pair, call.pair.twin, call.pair.twin.site
    dsh = await pair.main.chosen.get()

    def plan() -> tuple[Request, HomeTree]:
        copy, present = pair.crossing.to_twin(original := pair.main.site.capture()), site.capture()
        target = copy  # a reset needs no baseline, so it works even if that is lost
        if verb == "sync":
            common = pair.crossing.mask_secrets(site.tree(pair.baseline.get().tree), original)
            merged = twin.merge(common, copy, pair.crossing.mask_secrets(present, original))
            target = merged.with_paths_of(copy, CREDENTIALS, EXTERNAL)
        baseline = pair.baseline.propose(copy, verb)
        return Request(f"testbed {verb}", "restart", present, target, dsh, baseline=baseline), original

    async with pair.merging:
        if parts.keeper.life is None:
            await in_thread(parts.chosen.switch_to, dsh)
        was_down, last_change = parts.keeper.life is None, parts.writer.last
        request, original = await in_thread(plan)
        changed = await in_thread(request.old.changed_paths, request.new)
        restarts, change = await in_thread(parts.writer.needs_restart, request), None
        if restarts and not now:
            await parts.drain.wait(call.report)
        # Only now, so that a sync which is refused for a conflict or a running turn has replaced nothing.
        aside = await in_thread(pair.crossing.copy_companions, original, site.state, keep_newer=verb == "sync")
        if changed or restarts:
            async with parts.writer.lock:
                is_current = was_down and parts.keeper.life is None and parts.writer.last == last_change
                change = await parts.writer.apply(request, now=request.old if is_current else None)
        await in_thread(parts.writer.move_baseline, request.baseline)
    ok, state = await outcome_for_main(parts) if restarts else (True, "")
    undo = f"It was snapshot {change.before} before; {site.command('undo')} brings that back." if change else ""
    message = f"Changed {len(changed)} file(s) in the twin. {state}{undo}".strip()
    message += f"\nIts own versions of files that no snapshot holds are now in {aside}." if aside else ""
    return Refreshed(message=message, changed=changed, before=change and change.before, ok=ok)
