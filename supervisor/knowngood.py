"""Last known good: the newest state that main has been seen to run well on."""

import logging
import time
from collections.abc import Collection
from contextlib import suppress

from ..base.durable import Record
from ..base.errors import DshdError
from ..base.threads import in_thread
from ..harness import lint
from ..harness.findings import fatal
from ..harness.home import CREDENTIALS, LINKED, Home
from ..snapshots import Snapshot
from ..testbed import truncation
from ..testbed.hometree import HomeTree
from ..testbed.live_home import list_linked_sources
from ..testbed.plugin_data import is_plugin_resource
from .life import Life
from .nextboot import NextBoot
from .site import Site

log = logging.getLogger("dshd")

FILE = "last-known-good"
WIPED_TOPIC = "wiped files"


class Mark(Record):
    snapshot: str
    booted: str | None
    """The last good one that dsh booted from. `snapshot` may be a later one, which it only hot-loaded."""
    broken: list[str]
    """The keys of the findings that it had."""
    boot_seconds: float | None


def is_no_worse(broken: Collection[str], mark: Mark | None) -> bool:
    return mark is None or set(broken) <= set(mark.broken)


def runs_on(home: Home, changed_since_boot: Collection[str]) -> bool:
    """Whether a running dsh vouches for these changes. Of changed code or `.env`, it knows nothing."""
    return all(map(home.is_hot_loaded, changed_since_boot))


class KnownGood:
    def __init__(self, site: Site, next_boot: NextBoot) -> None:
        self.mark = site.load(Mark, FILE)
        self._site = site
        self._next_boot = next_boot
        self._boot_considered: Life | None = None
        self._edits_considered: tuple[Life, int] | None = None
        self._wipe_check_inputs: tuple[Life, int, Mark | None] | None = None

    def snapshots(self) -> list[Snapshot]:
        """Last known good, then the last booted one if that is another."""
        found: list[Snapshot] = []
        for name in dict.fromkeys((self.mark.snapshot, self.mark.booted) if self.mark else ()):
            with self._site.minding("last known good"):
                found += [self._site.store.get(name)] if name else []
        return found

    def trees(self, now: HomeTree) -> list[tuple[Snapshot, HomeTree]]:
        """Blocks. What a rollback to each would make of `now`."""
        usable = (snapshot for snapshot in self.snapshots() if now.home.folder in snapshot.scope.include)
        return [(snapshot, self._site.restored(snapshot, now)) for snapshot in usable]

    def find_edited_linked_code(self, now: HomeTree) -> dict[str, str]:
        """Return the id of last known good, by the real path of each linked plugin that differs from it. Blocks."""
        return {
            path.removeprefix(LINKED): snapshot.id
            for snapshot in self.snapshots()[:1]
            for path in list_linked_sources(now)
            if now.at(snapshot.tree).entry(path) not in (None, now.entry(path))
        }

    def look_again(self) -> None:
        """For the edits that the watch does not see."""
        self._edits_considered = None

    def snapshot_boot(self, life: Life) -> None:
        """Blocks. Runs beside the boot, so it also notes what changed since the spawn."""
        site = self._site
        if self._is_kept(life.booted_from):  # as for an adopted dsh
            return
        life.booted_from = None
        tree, touched_paths = site.capture_with_changes(life.started_ns)
        # dsh makes its credentials as it boots.
        life.changed_at_boot = tuple(path for path in touched_paths if path != CREDENTIALS)
        life.booted_from = site.keep(tree, "boot", life.dsh).id

    async def consider(self, life: Life) -> None:
        site, watch = self._site, self._next_boot
        if self._wipe_check_inputs != (life, watch.edits, self.mark):
            self._wipe_check_inputs = life, watch.edits, self.mark
            await in_thread(self._report_wiped_files)
        if not (life.is_stable and life.is_fit and life.fitness and life.booted_from and life.home == site.home):
            return
        broken = [finding.key for finding in life.fitness.findings]
        if life.cause_of_silence or not is_no_worse(broken, self.mark) or not watch.is_current:
            return
        forecast = [finding.key for finding in watch.findings]
        if self._boot_considered is not life:
            # An adopted dsh may have had its snapshot taken late, and files that had gone by then leave no trace.
            is_marked = self.mark is not None and self.mark.booted == life.booted_from
            if not life.changed_at_boot and (life.was_spawned or not (is_marked or fatal(watch.findings))):
                harmless = [finding.key for finding in watch.findings if not finding.fatal]
                await self._promote(life, life.booted_from, life.booted_from, [*broken, *harmless])
            self._boot_considered = life
        # However short `stable_after` is, main must have loaded the edit and been examined since.
        was_examined = watch.was_examined_in(life)
        has_settled = was_examined and time.monotonic() - watch.edited_at >= site.settings.health.stable_after
        if self._edits_considered != (life, watch.edits) and has_settled:
            self._edits_considered = life, watch.edits
            if not fatal(watch.findings) and is_no_worse(forecast, self.mark):
                await self._consider_edits(life, life.booted_from, [*broken, *forecast])

    async def _consider_edits(self, life: Life, booted_from: str, broken: list[str]) -> None:
        site = self._site
        now, changed = await in_thread(self._capture_loaded_state, booted_from)
        self._next_boot.look()
        is_marked = any(snapshot.tree == now.id for snapshot in self.snapshots()[:1])
        if self._next_boot.is_current and not is_marked and runs_on(site.home, [*changed, *life.changed_at_boot]):
            snapshot = await in_thread(site.keep, now, "edited while running", life.dsh)
            booted = self.mark.booted if self.mark and self._is_kept(self.mark.booted) else None
            await self._promote(life, snapshot.id, booted, broken)

    def _capture_loaded_state(self, booted_from: str) -> tuple[HomeTree, list[str]]:
        """Return the home, and the paths that differ from snapshot `booted_from`. Blocks.

        A plugin's resources are as at the boot: a change to one is data or an untried edit, and delays no promotion.
        """
        site = self._site
        now, booted = site.capture(), site.tree(site.store.get(booted_from).tree)
        resources = [
            change.path
            for change in site.store.diff(booted.id, now.id)
            if is_plugin_resource(site.home, change.path) and change.is_regular_file
        ]
        loaded = now.with_paths_of(booted, *resources)
        return loaded, booted.changed_paths(loaded)

    def _find_wiped_entries(self, config: lint.Config) -> dict[str, list[str]]:
        """Blocks. Return, by path, the entries of last known good that `config` has lost to truncation."""
        site = self._site
        with suppress(DshdError):  # a damaged snapshot has nothing to restore, and must not block its successor
            for snapshot in self.snapshots()[:1]:
                return truncation.find_wiped_entries(site.home, site.tree(snapshot.tree).config, config)
        return {}

    def _report_wiped_files(self) -> None:
        """Blocks. Set or clear the note in `status` about the files on disk that are wiped."""
        site = self._site
        wiped_entries = self._find_wiped_entries(lint.read_config(site.home))
        if not wiped_entries or site.side != "main":
            site.troubles.pop(WIPED_TOPIC, None)
            return
        losses = "; ".join(f"{path} was wiped and has lost {', '.join(names)}" for path, names in wiped_entries.items())
        note = (
            f"{losses}. Last known good has them, and does not advance until `dshd ctl restore` puts them back. "
            "If you emptied a file on purpose, add a comment line (`# empty`) to it"
        )
        if site.troubles.get(WIPED_TOPIC) != note:
            log.warning("%s", note)
        site.troubles[WIPED_TOPIC] = note

    def _is_wiped(self, snapshot: str) -> bool:
        """Blocks. Return True if a file of main is wiped in `snapshot`."""
        site = self._site
        if site.side != "main" or not self._is_kept(snapshot):
            return False
        return bool(self._find_wiped_entries(site.tree(site.store.get(snapshot).tree).config))

    def _is_kept(self, snapshot: str | None) -> bool:
        """The store may have been damaged, or moved aside."""
        with suppress(DshdError):
            return bool(snapshot and self._site.store.get(snapshot))
        return False

    async def _promote(self, life: Life, snapshot: str, booted: str | None, broken: list[str]) -> None:
        if self.mark and await in_thread(self._is_wiped, snapshot):
            return
        seconds = life.boot_seconds or (self.mark.boot_seconds if self.mark else None)
        mark = Mark(snapshot=snapshot, booted=booted, broken=sorted(set(broken)), boot_seconds=seconds)
        await in_thread(mark.save, self._site.state / FILE)
        if not self.mark or self.mark.snapshot != snapshot:
            log.info("snapshot %s is now last known good", snapshot)
        self.mark = mark
