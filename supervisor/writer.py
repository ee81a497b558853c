"""The only way in which dshd changes the live home: one change at a time, after a snapshot, with main stopped."""

import asyncio
import itertools
import logging
import os
import shutil
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass

from ..base.durable import Record, naming_full_disk
from ..base.errors import Conflict, DshdError, Refused, UnfinishedWriteError
from ..base.threads import in_thread
from ..harness import census
from ..harness.home import CREDENTIALS, GUIDANCE, is_within
from ..harness.versions import Dsh
from ..testbed.hometree import HomeTree, carried_over, carry_over
from . import data_backups
from .baseline import Baseline
from .chosen import ChosenDsh
from .drain import Drain
from .keeper import Keeper
from .site import UNFINISHED_WRITE, Site

log = logging.getLogger("dshd")

FILE = "last-change.json"


class Change(Record):
    """All that it takes to undo one."""

    what: str
    reason: str
    before: str
    after: str
    dsh_before: Dsh | None = None
    """Only if the change moved to another dsh."""
    moved: dict[str, str] = {}
    """Data files, from where to where, relative to the home."""
    was_safe_mode: bool = False
    restarts: bool = True
    baseline_before: str | None = None
    """Only if the change moved the twin's baseline."""


@dataclass(frozen=True)
class Request:
    what: str
    reason: str
    """One of the planned reasons of `dshd_restarts_total`."""
    old: HomeTree
    new: HomeTree
    dsh: Dsh | None = None
    moves: dict[str, str] | None = None
    safe_mode: bool = False
    baseline: str | None = None


class HomeWriter:
    def __init__(
        self,
        site: Site,
        keeper: Keeper,
        chosen: ChosenDsh,
        drain: Drain,
        check_dsh: Callable[[HomeTree], Awaitable[Dsh]],
    ) -> None:
        self.lock = asyncio.Lock()
        """Held by whoever changes the home or restarts main, and never while waiting for a chat."""
        self.last = site.load(Change, FILE)
        self.baseline: Baseline | None = None
        self._site = site
        self._keeper = keeper
        self._chosen = chosen
        self._drain = drain
        self._check_dsh = check_dsh

    def needs_restart(self, request: Request) -> bool:
        """Blocks."""
        paths = request.old.changed_paths(request.new)
        moves_on = request.dsh not in (None, self._chosen.current) or request.safe_mode != self._site.intent.safe_mode
        return moves_on or bool(request.moves) or any(not is_within(path, *GUIDANCE) for path in paths)

    async def apply(
        self, request: Request, before_writing: Callable[[Change], None] = lambda _: None, now: HomeTree | None = None
    ) -> Change:
        """The caller holds `lock`. Edits to other files since `request.old` stay; edits to the same ones refuse it.

        `now` saves a scan, if the caller has just captured the home, and no other change has come between.
        """
        dsh = await self._chosen.get_current()
        now = now or await in_thread(self._site.capture)
        target, change = await in_thread(self._prepare, request, now, dsh)
        if change.restarts and self._keeper.life and not request.dsh:
            await self._check_dsh(target)  # a dsh that cannot be started again is not stopped
        await in_thread(self._plan_data_restore, change, request)  # raises if the older dsh could not start
        await in_thread(before_writing, change)
        async with AsyncExitStack() as stack:
            if change.restarts:
                self._refuse_beside_another_dsh()
                await self._drain.note_cut_work()
                await stack.enter_async_context(self._keeper.paused(request.reason))
            await in_thread(self._write, now, target, change, request)
        undo = self._site.command("undo")
        log.info("%s. The state before is snapshot %s; %s takes it back", request.what, change.before, undo)
        return change

    def inverse(self, change: Change, now: HomeTree, what: str, reason: str, *, insist: bool = False) -> Request:
        """Blocks. Later edits stay. Where one is in the way, this refuses, unless told to `insist`."""
        before, target, conflicts = self._taken_back(change, now)
        if change.dsh_before and self._chosen.current and change.dsh_before.is_older_than(self._chosen.current):
            target = target.with_paths_of(before, CREDENTIALS)  # an older dsh cannot read what a newer one made of it
            conflicts = [path for path in conflicts if path != CREDENTIALS]
        if conflicts and not insist:
            raise Conflict(
                f'cannot take back "{change.what}": {", ".join(conflicts)} changed again since. '
                f"{self._site.command(f'rollback {change.before}')} goes back regardless"
            )
        moves = {to: source for source, to in change.moved.items() if (self._site.home.path / to).exists()}
        target = target.with_paths_of(before, *conflicts)
        return Request(
            what, reason, now, target, change.dsh_before, moves, change.was_safe_mode, change.baseline_before
        )

    def edited_since(self, change: Change, now: HomeTree) -> list[str]:
        """Blocks. The files whose later edits `inverse` gives up, if it insists."""
        return self._taken_back(change, now)[2]

    def move_baseline(self, snapshot: str | None, since: float | None = None) -> None:
        """Blocks."""
        if self.baseline and snapshot:
            self.baseline.move_to(snapshot, since or time.time())

    def amend(self, change: Change | None) -> None:
        """Make `change` the one that `undo` reverts. Blocks."""
        if change:
            change.save(self._site.state / FILE)
        else:
            (self._site.state / FILE).unlink(missing_ok=True)
        self.last = change

    def _taken_back(self, change: Change, now: HomeTree) -> tuple[HomeTree, HomeTree, list[str]]:
        """The home before it, the home of today without it, and the files where later edits are in the way."""
        snapshots = (self._site.store.get(name) for name in (change.before, change.after))
        before, after = (now.at(snapshot.tree).without_omitted() for snapshot in snapshots)
        return before, *carry_over(after, before, now, by_row=True)

    def _prepare(self, request: Request, now: HomeTree, dsh: Dsh | None) -> tuple[HomeTree, Change]:
        site = self._site
        target = carried_over(request.old, request.new, now, by_row=False)
        change = Change(
            what=request.what,
            reason=request.reason,
            before=site.keep(now, f"before {request.reason}", dsh).id,
            after=site.keep(target, request.reason, request.dsh or dsh).id,
            dsh_before=dsh if request.dsh not in (None, dsh) else None,
            moved=request.moves or {},
            was_safe_mode=site.intent.safe_mode,
            baseline_before=self.baseline.as_of(time.time()) if self.baseline and request.baseline else None,
            restarts=self.needs_restart(request),
        )
        return target, change

    def _write(self, now: HomeTree, target: HomeTree, change: Change, request: Request) -> None:
        site, previous = self._site, self.last
        self.amend(change)  # first, so that a change can be undone even if dshd dies in it
        unfinished: UnfinishedWriteError | None = None
        try:
            self._report_replaced_links(site.live_home.write(now, target))
        except UnfinishedWriteError as error:  # the store completes it, so the rest of the change must follow
            unfinished = error
        except DshdError:
            self.amend(previous)
            raise
        site.troubles.pop(UNFINISHED_WRITE, None)
        for source, to in change.moved.items():
            self._move(source, to)
        if restore := self._plan_data_restore(change, request):
            restore.apply(site.home.path)
        if request.dsh:
            self._chosen.switch_to(request.dsh)
        site.intend(safe_mode=request.safe_mode)
        self.move_baseline(request.baseline, site.store.get(change.after).created)  # a rollback to that finds it
        if unfinished:
            site.troubles[UNFINISHED_WRITE] = str(unfinished)
            raise UnfinishedWriteError(
                f"{unfinished}. The change is partly written. Once that is fixed, dshd completes it at its next "
                f"snapshot or start. The state before is snapshot {change.before}; {site.command('undo')} takes it back"
            ) from unfinished

    def _report_replaced_links(self, paths: list[str]) -> None:
        for path in paths:
            note = f"{path} was a link and is now a copy, because its target is read-only or holds other content"
            log.warning("%s", note)
            self._site.troubles[f"link {path}"] = note

    def _plan_data_restore(self, change: Change, request: Request) -> data_backups.DataRestore | None:
        if not (request.dsh and change.dsh_before):
            return None
        if request.dsh.is_older_than(change.dsh_before):
            return data_backups.plan_restore(self._site, request.dsh)
        return data_backups.plan_reapply(self._site, request.dsh)

    def _move(self, source: str, to: str) -> None:
        """Nothing is deleted: what dsh has since made in its place is kept beside the source."""
        start, end = self._site.home.path / source, self._site.home.path / to
        with naming_full_disk(f"move {source}"):
            end.parent.mkdir(parents=True, exist_ok=True)
            if end.exists():
                shutil.move(end, _find_unused_path(f"{start}.replaced"))
            shutil.move(start, end)

    def _refuse_beside_another_dsh(self) -> None:
        """With main running, dshd stops it. Without, this is a dsh that dshd has no right to stop."""
        home = self._site.home
        others = [str(each) for each in census.on_home(home) if each.profile == home.profile]
        if others and self._keeper.life is None:
            raise Refused(
                f"cannot change the home: {', '.join(others)} is running on it, and would load a half-written state. "
                "Stop it, or start dshd and try again"
            )


def _find_unused_path(path: str) -> str:
    """Return `path`, or if that exists, `path` with the first unused number appended."""
    candidates = itertools.chain([path], (f"{path}.{number}" for number in itertools.count(2)))
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))
