"""When the next main is loaded ahead, and making sure that this never counts against the user's files."""

import asyncio
import logging
from collections.abc import Iterable

from ..harness.findings import Finding, fatal, summarise
from ..harness.versions import Dsh
from .launcher import Launcher
from .life import Life
from .lifesupport import Ending
from .site import Site

log = logging.getLogger("dshd")

HELD_SECONDS = 30  # for a restart that was planned, and has not come
LATE_SECONDS = 3.0  # for which a main that is down waits for it; or as long as a boot takes, if that is longer


class Preloader:
    def __init__(self, site: Site, launcher: Launcher) -> None:
        self._is_always = site.settings.preload == "always" and site.side == "main"
        self._may_condemn = site.side == "main"  # the twin is there to be broken
        self._site = site
        self._launcher = launcher
        self._expiry: asyncio.TimerHandle | None = None
        self._usual: set[str] = set()
        """The keys of what was wrong with the last run."""
        self._suspicion: tuple[Dsh | None, str, set[str]] | None = None
        """What went wrong with the last run, which was preloaded."""
        self._judged: Life | None = None
        self._patience = LATE_SECONDS
        self._follows_a_crash = False
        """What a crash leaves behind can spoil one boot of either kind, so that says nothing of the build."""

    def begin(self, life: Life | None) -> None:
        """A restart is coming. Safe to repeat."""
        if life and life.dsh and life.fitness and not (life.instance.exited.is_set() or life.asked_to_stop):
            self._patience = max(LATE_SECONDS, life.boot_seconds or 0)
            self.load(life.dsh)

    def load(self, dsh: Dsh, foreseen: Iterable[Finding] = ()) -> None:
        """What a plain trial has `foreseen` of the next run raises no doubt about it."""
        if self._site.intent.stopped:
            return
        self._usual |= {each.key for each in foreseen}
        self._launcher.reserve.load(self._launcher.launch_of(dsh))
        if self._expiry:
            self._expiry.cancel()
        if not self._is_always:
            self._expiry = asyncio.get_running_loop().call_later(HELD_SECONDS, self.discard)

    async def finish(self, life: Life | None) -> None:
        """Just before it is stopped. A dsh that is of no use meanwhile is not kept up for it."""
        if life and life.is_fit and not life.cause_of_silence:
            self.begin(life)
            await self._launcher.reserve.is_loaded()

    def discard(self) -> None:
        self._launcher.reserve.discard()

    def start_afresh(self) -> None:
        """Someone has stepped in, so the next run says nothing of the last."""
        self._suspicion, self._follows_a_crash = None, False

    async def await_loading(self) -> None:
        """One that is still loading is ahead of a plain boot, unless it is stuck."""
        reserve = self._launcher.reserve
        try:
            async with asyncio.timeout(self._patience):
                await reserve.is_loaded()
        except TimeoutError:
            reserve.discard()

    def excuses(self, life: Life, ending: Ending) -> bool:
        """Whether this ending is to be tried again with a plain boot, before anything is made of it."""
        is_excused = life.instance.was_preloaded and ending.worked_for is None and ending.reason != "killed"
        if is_excused:
            self._suspect(life, str(ending.finding), {ending.finding.key})
        elif not life.instance.was_preloaded:
            self._suspicion = None
        self._follows_a_crash = True
        return is_excused

    def doubts(self, life: Life) -> bool:
        """Whether this run, as it was first examined, is to be replaced by a plain one."""
        if self._judged is life or not life.fitness:
            return False
        self._judged, findings = life, life.fitness.findings
        keys = {each.key for each in findings}
        if life.instance.was_preloaded and (fatal(findings) or keys - self._usual):
            self._suspect(life, summarise(findings), keys - self._usual or keys)
            return True
        dsh, what, wrong = self._suspicion or (None, "", keys)
        if dsh and dsh == life.dsh and not (fatal(findings) or keys & wrong):
            self._launcher.builds.condemn(dsh, f"a plain boot worked where that had failed: {what}")
        self._usual, self._suspicion = keys, None
        return False

    def _suspect(self, life: Life, what: str, keys: set[str]) -> None:
        log.warning("a preloaded dsh went wrong, so a plain boot is tried: %s", what)
        self._suspicion = (life.dsh, what, keys) if self._may_condemn and not self._follows_a_crash else None
        self.discard()
