"""The next-boot watch: after anyone's edit, say whether dsh would still start. It changes and boots nothing."""

import asyncio
import logging
import os
import time
from itertools import islice
from pathlib import Path

from ..base.errors import DshdError
from ..base.threads import in_thread
from ..harness import lint
from ..harness.findings import Finding, fatal, summarise
from ..harness.home import GUIDANCE
from ..harness.patches import Patch
from ..harness.versions import ANY_RECENT
from ..snapshots.statcache import is_settled
from ..testbed.gate import Gate
from ..testbed.static import Subject
from .chosen import ChosenDsh
from .keeper import Keeper
from .life import HOT_RELOAD_SECONDS, Life
from .pulse import Pulse
from .site import Site

log = logging.getLogger("dshd")

SETTLE_SECONDS = 0.2  # an editor may save in two steps
RETRY_SECONDS = 30
MOST_SKILLS = 100  # an edit to any other is seen at the next periodic snapshot

Stamp = list[tuple[int, int, int] | None]


class NextBoot:
    """A dozen `stat` calls a tick cost less than a file watcher, and miss no replaced folder."""

    def __init__(self, site: Site, gate: Gate, chosen: ChosenDsh, keeper: Keeper, pulse: Pulse) -> None:
        self.disabled: list[tuple[str, str]] = []
        """Plugins that a recovery has disabled, each with the file that says so."""
        self.edited_at = time.monotonic()
        self.edits = 0
        self.real_edits = 0
        """Those that can change a boot: not to guidance, nor a file written again as it was."""
        self._site = site
        self._gate = gate
        self._chosen = chosen
        self._keeper = keeper
        self._pulse = pulse
        self._static: list[Finding] = []
        self._checked_edits: int | None = None
        self._retry_at: float | None = None
        self._checking = asyncio.Lock()
        self._watched: list[Path] = []
        self._watched_patches: tuple[str, ...] = ()
        self._stamp: Stamp = []
        self._essence = self._read_files()

    @property
    def findings(self) -> list[Finding]:
        """Those of the static check, and what the running dsh has made of the same edit."""
        life = self._keeper.life
        rejected = life.fitness.rejected if life and life.fitness and self.was_examined_in(life) else ()
        ignored_keys = self._gate.pristine_checks.get_cached(self._chosen.known)
        static = [finding for finding in self._static if finding.key not in ignored_keys]
        return static if fatal(static) else [*static, *rejected]

    @property
    def is_stale(self) -> bool:
        return self._checked_edits != self.edits

    @property
    def is_due(self) -> bool:
        return self.is_stale or time.monotonic() >= (self._retry_at or float("inf"))

    @property
    def is_current(self) -> bool:
        """The whole check has run on the files as they are."""
        return not self.is_stale and self._retry_at is None

    def was_examined_in(self, life: Life) -> bool:
        """Whether that dsh has had the time to load the last edit, and has been examined since."""
        return life.examined_at >= self.edited_at + HOT_RELOAD_SECONDS[0]

    def count_real_edits(self) -> int:
        """Up to this very moment."""
        self.look()
        return self.real_edits

    def look(self) -> None:
        stamp = [_stamp(path) for path in self._watched]
        if stamp == self._stamp and self._watched_patches == self._site.home.patches:
            return
        life, edited = self._keeper.life, [now for now, then in zip(stamp, self._stamp, strict=True) if now != then]
        has_booted_on_it = life and all(each and is_settled(each[2], life.started_ns) for each in edited)
        before, self._essence = self._essence, self._read_files()
        self.edits, self.edited_at = self.edits + 1, time.monotonic()
        self._site.note_changed_settings()
        if life:
            life.examine_again.set()
        if self._essence != before:
            self.real_edits += 1
            if not has_booted_on_it:
                self._keeper.preloader.start_afresh()
                self._keeper.hurry()
        self._pulse.beat()

    async def check(self) -> list[Finding]:
        """Of the files as they are now."""
        async with self._checking:
            self.look()
            if not self.is_current:
                await asyncio.sleep(self.edited_at + SETTLE_SECONDS - time.monotonic())
                self.look()
                edits, findings = self.edits, await self._inspect()
                if fatal(findings) and findings != self._static:
                    log.warning("the next boot will fail, because %s", summarise(fatal(findings)))
                self._static, self._checked_edits = findings, edits
            return self.findings

    async def _inspect(self) -> list[Finding]:
        troubles = self._site.troubles
        try:
            findings = await self._gate.inspect_live(self._site.home, await self._chosen.get())
        except DshdError as error:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            troubles["next boot"] = f"the next boot is checked for syntax alone: {error}"
            return await in_thread(lambda: Subject.live(self._site.home).read(self._chosen.known or ANY_RECENT))
        self._retry_at = None
        troubles.pop("next boot", None)
        return findings

    def _read_files(self) -> object:
        """Returns what a boot depends on, in a form that can be compared."""
        site, home = self._site, self._site.home
        config = lint.read_config(home)
        site.learn_secrets(config)
        patches = {path: Patch.parse(config[path].text) for path in home.patches if path in config}
        self.disabled = [(row, path) for path, patch in patches.items() for row in patch.disabled_by_dshd()]
        names = ((path, row.field("name")) for path, patch in patches.items() for row in patch.rows.values())
        code = [
            *(home.path / path for path in (home.modules, f"{home.modules}/{lint.CORE_SCOPE}")),
            *(home.path / home.patch_of(bundle) for bundle in lint.bundles(home, config)),
            *(module for path, name in names if name and (module := home.module_path(path, name))),
        ]
        rest = [home.get_location(path) for path in (*home.config_files, *GUIDANCE)]
        self._watched_patches = home.patches
        self._watched = [*code, *rest, *islice(home.skills(), MOST_SKILLS), site.settings_file]
        self._stamp = [_stamp(path) for path in self._watched]
        return config, self._stamp[: len(code)]


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except (OSError, ValueError):
        return None
    return found.st_ino, found.st_size, found.st_ctime_ns
