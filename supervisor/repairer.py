"""Writing remedies to the home, trying them on main, and reverting those that nothing has proved."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from ..base.durable import replace_file
from ..base.errors import Conflict, DshdError, UnfinishedWriteError
from ..base.threads import in_thread
from ..harness import lint
from ..harness.home import CREDENTIALS, HOME_PATCH
from ..testbed.gate import Candidate
from ..testbed.hometree import HomeTree
from .incidents import Attempt, Incident, Repair
from .keeper import Keeper
from .knowngood import KnownGood
from .ladder import Remedy
from .ledger import Ledger
from .pulse import Pulse
from .site import Site
from .writer import Change, HomeWriter, Request


class Repairer:
    def __init__(
        self,
        site: Site,
        keeper: Keeper,
        known_good: KnownGood,
        writer: HomeWriter,
        pulse: Pulse,
        history: Ledger[Incident],
        disabled_bundles: list[str],
        note: Callable[[Incident, Attempt], Awaitable[None]],
    ) -> None:
        self._site = site
        self._keeper = keeper
        self._known_good = known_good
        self._writer = writer
        self._pulse = pulse
        self._history = history
        self._disabled_bundles = disabled_bundles
        self._note = note

    async def try_remedies(
        self, incident: Incident, broken: Candidate, remedies: Sequence[Remedy], soak_seconds: float
    ) -> Remedy | None:
        """Write each of `remedies` in turn, and return the first that main works on or that a trial has proved.

        If there is none, or an edit or a stop interrupts, revert what was written and return None.
        """
        written: HomeTree | None = None
        for remedy in remedies:
            written = await self._write_remedy(incident, broken, remedy, written)
            if written is None:
                break
            if not remedy.is_tentative:
                return remedy
            failure = await self.find_failure_on_main(soak_seconds)
            if self._site.intent.stopped:
                break
            description, result = "; ".join(remedy.steps), failure or "it works"
            attempt = Attempt(remedy=description, worked=not failure, result=result, state="", is_on_main=True)
            await self._note(incident, attempt)
            if not failure:
                async with self._writer.lock:
                    await in_thread(self._confirm_repair, incident)
                return remedy
        await self.revert_tentative_repair(incident)
        return None

    async def revert_tentative_repair(self, incident: Incident) -> None:
        """Revert the last repair of `incident` if it is tentative. Later edits stay, and a conflicting one keeps it."""
        if not (incident.repairs and incident.repairs[-1].is_tentative):
            return
        writer, repair = self._writer, incident.repairs[-1]
        async with writer.lock:
            now = await in_thread(self._site.capture)
            what = f'took back "{repair.change.what}", which was not seen to help'
            try:
                request = await in_thread(writer.inverse, repair.change, now, what, "recovery")
            except Conflict:
                repair.is_tentative = False
            else:
                undo_target = repair.previous_change if writer.last == repair.change else writer.last
                if request.new != now:
                    await writer.apply(request)
                await in_thread(writer.amend, undo_target)
                incident.repairs = incident.repairs[:-1]
            await in_thread(self._history.save, incident)

    async def find_failure_on_main(self, soak_seconds: float) -> str | None:
        """Wait until main has been up for `soak_seconds` and return None, or return how it failed before that."""
        keeper = self._keeper

        def has_ended() -> bool:
            return bool(keeper.fault or keeper.record.count or self._site.intent.stopped)

        await self._pulse.until(lambda: has_ended() or keeper.has_come_up())
        await self._pulse.until(has_ended, soak_seconds)
        if keeper.fault:
            return str(keeper.fault)
        return str(keeper.record.recent[-1].finding) if keeper.record.recent else None

    async def _write_remedy(
        self, incident: Incident, broken: Candidate, remedy: Remedy, previous_tree: HomeTree | None
    ) -> HomeTree | None:
        """Write `remedy` to the home and return the new tree, or None if the fault has cleared or the home was edited.

        `previous_tree` is that of a remedy that failed on main. This one replaces it, so that one undo reverts both.
        """
        site = self._site
        expected_tree = previous_tree or broken.tree
        async with self._writer.lock:
            edited = await in_thread(lambda: expected_tree.changed_paths(site.capture()))
            if not (previous_tree or self._keeper.fault) or any(map(site.home.can_change_a_boot, edited)):
                self._keeper.hurry()
                return None
            request = replace(await in_thread(self._make_request, incident, broken, remedy), old=expected_tree)
            bundles = [each.disables for each in remedy.culprits if each.disables and each.file == site.home.manifest]
            repairs = incident.repairs
            linked_code = await in_thread(self._known_good.find_edited_linked_code, broken.tree)

            def journal(change: Change) -> None:
                if previous_tree:
                    change.before, change.was_safe_mode = repairs[-1].change.before, repairs[-1].change.was_safe_mode
                repair = Repair(
                    steps=list(remedy.steps), change=change, disabled_bundles=bundles, linked_code=linked_code
                )
                if remedy.is_tentative:
                    repair.is_tentative = True
                    repair.previous_change = repairs[-1].previous_change if previous_tree else self._writer.last
                incident.kind, incident.outcome = remedy.kind, ""
                incident.repairs = [*(repairs[:-1] if previous_tree else repairs), repair]
                self._history.save(incident)

            try:
                await self._writer.apply(request, journal)
            except DshdError as error:
                if not isinstance(error, UnfinishedWriteError):
                    incident.repairs = repairs
                raise
            self._disabled_bundles += bundles
        return request.new

    def _make_request(self, incident: Incident, broken: Candidate, remedy: Remedy) -> Request:
        """Blocks."""
        tree, home = remedy.candidate.tree, self._site.home
        if is_safe_mode := tree.home != home:
            for path in (tree.home.manifest, tree.home.patch):  # beside the user's profile, and dshd's own
                replace_file(home.path / path, lint.encode(tree.text(path)))
            tree = broken.tree.with_paths_of(tree, CREDENTIALS, HOME_PATCH)
        aside = self._history.folder_of(incident).relative_to(home.path) / "set-aside"
        moves = {path: str(aside / path) for path in remedy.set_aside}
        what = f"{'; '.join(remedy.steps)} (incident {incident.id})"
        dsh = remedy.candidate.dsh if remedy.candidate.dsh != broken.dsh else None
        return Request(what, "recovery", broken.tree, tree, dsh, moves, is_safe_mode)

    def _confirm_repair(self, incident: Incident) -> None:
        """Keep the last repair, merged with one that directly precedes it, so that one undo reverts both. Blocks."""
        repair, store = incident.repairs[-1], self._site.store
        repair.is_tentative, repair.previous_change = False, None
        if len(incident.repairs) < 2 or self._writer.last != repair.change:
            return
        first = incident.repairs[-2]
        after_first, before_last = (
            self._site.tree(store.get(name).tree) for name in (first.change.after, repair.change.before)
        )
        if after_first.without_linked_sources().id != before_last.without_linked_sources().id:
            return  # the undo of a merged change would also revert the edits between the two
        first.steps += repair.steps
        first.disabled_bundles += repair.disabled_bundles
        first.change.what, first.change.after = (
            f"{'; '.join(first.steps)} (incident {incident.id})",
            repair.change.after,
        )
        self._writer.amend(first.change)
        incident.repairs = incident.repairs[:-1]
