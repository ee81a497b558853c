"""The loops that look after one home, be it main's or the twin's."""

import asyncio
import logging
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

import psutil

from ..base import processes
from ..base.dying import until_dying
from ..base.errors import DshdError
from ..base.lenience import logging_errors
from ..base.races import first_of
from ..base.threads import in_thread
from ..harness import census, commands
from . import adopted_context
from .life import Life
from .parts import Parts

log = logging.getLogger("dshd")

RETRY_SECONDS = 5
INSTALLATION_POLL_SECONDS = 5
SNAPSHOT_RETRY_SECONDS = 30

Loop = Callable[[], Awaitable[None]]


class Supervision:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._site = parts.site
        if self._site.side == "main":
            adopted_context.restore_working_directory(self._site)

    @property
    def loops(self) -> list[Loop]:
        """All but `keep`."""
        preloads = self._site.side == "main" and self._site.settings.preload != "off"
        preloading = [self._get_ahead, self._foresee_exits] * preloads
        return [
            self.parts.evolver.run,
            self._follow_lives,
            self._follow_edits,
            self._test_new_builds,
            self._watch_installation,
            *preloading,
        ]

    def tick(self) -> None:
        self.parts.next_boot.look()
        if (life := self.parts.keeper.life) and life.instance.log:
            life.instance.log.keep_bounded()

    async def keep(self) -> None:
        parts = self.parts
        if parts.keeper.life is None and not self._site.intent.stopped:
            with suppress(DshdError):  # the keeper meets the same fault, and reports it
                await self._prepare_first_boot()
        await parts.keeper.run()

    async def _prepare_first_boot(self) -> None:
        """A dsh may migrate files as it boots, so one that is new to this home waits for a snapshot."""
        site = self._site
        dsh = await self.parts.chosen.get()
        self.parts.admission.check_data(dsh)
        if not (site.home.path / site.home.folder).exists():  # made now, so that the boot's snapshot has it
            await commands.compose(dsh, site.home, site.environment)
        newest = (await in_thread(site.store.snapshots))[-1:]
        if [snapshot.dsh_version for snapshot in newest] != [dsh.version]:
            await in_thread(lambda: site.keep(site.capture(), "boot", dsh))

    async def _follow_lives(self) -> None:
        """All that is done for a run of dsh, but must not delay its start."""
        parts = self.parts
        while True:
            await parts.pulse.until(lambda: parts.keeper.life)
            if life := parts.keeper.life:
                await self._follow(life)

    async def _follow(self, life: Life) -> None:
        parts = self.parts

        def is_over() -> bool:
            return parts.keeper.life is not life

        await in_thread(parts.launcher.remember, life)
        if self._site.side == "main":
            adopted_context.inherit_context(self._site, life)
        if not life.is_ours:
            with logging_errors():
                await in_thread(parts.chosen.accept_running, life.instance.process)
        if self._site.intent.stopped and life.is_ours:  # the last dshd died while stopping it
            await parts.keeper.stop("asked to stop")
        retry_at = await self._snapshot_boot(life)
        await parts.pulse.until(lambda: is_over() or life.fitness)
        log_start = life.instance.log_start
        await in_thread(parts.launcher.remember, life)
        if not is_over() and not life.asked_to_stop:
            if life.was_spawned:
                await in_thread(self._site.note_settings_worked)
            parts.orphans = await in_thread(self._orphans, life)
            log.info("%s is %s on port %d", self._site.name, parts.state, life.instance.port)
            if self._site.side == "main":
                self._show_link(life)
        while not is_over():
            if log_start != life.instance.log_start:  # the log has moved, which a dshd that adopts this run must know
                log_start = life.instance.log_start
                await in_thread(parts.launcher.remember, life)
            if life.booted_from is None and time.monotonic() >= retry_at:
                retry_at = await self._snapshot_boot(life)
            # The person has dealt with it, unless the undo is still under way and this is the run from before.
            if life.is_stable and self._site.intent.hands_off and not parts.writer.lock.locked():
                await in_thread(self._site.intend, hands_off=None)
            with logging_errors():
                await parts.drain.resume(life)
                await parts.known_good.consider(life)
            await parts.pulse.until(is_over, self._site.settings.health.interval)

    async def _watch_installation(self) -> None:
        """Ask dsh for its version again after an update on disk, so that `status` shows it before the next start."""
        while True:
            await asyncio.sleep(INSTALLATION_POLL_SECONDS)
            if self.parts.chosen.is_replaced:
                await self.parts.chosen.get_or_none()

    async def _snapshot_boot(self, life: Life) -> float:
        """Returns when to try again, should it fail."""
        with self._site.minding("snapshot"):
            await in_thread(self.parts.known_good.snapshot_boot, life)
        return time.monotonic() + min(SNAPSHOT_RETRY_SECONDS, self._site.settings.health.stable_after)

    def _orphans(self, life: Life) -> list[psutil.Process]:
        family = {member.pid for member in processes.family(life.instance.process)}
        return [each for each in census.marked(self.parts.launcher.marker) if each.pid not in family]

    def _show_link(self, life: Life) -> None:
        """Only on a terminal: anywhere else the login would come to rest on disk."""
        gateway = life.instance.gateway
        link = (
            gateway.browser_url if sys.stdout.isatty() else f"{gateway.root_url} (`dshd ctl url` prints the login link)"
        )
        with suppress(OSError):
            print(f"Open dsh at {link}", flush=True)

    async def _test_new_builds(self) -> None:
        """Find the checks that a build fails on a pristine home once it is stable, before any trial needs them."""
        keeper, pulse = self.parts.keeper, self.parts.pulse
        while True:
            await pulse.until(lambda: keeper.life and keeper.life.is_stable)
            life = keeper.life
            if life and life.dsh:
                await self.parts.gate.pristine_checks.get(life.dsh)
            await pulse.until(lambda life=life: keeper.life is not life)

    async def _get_ahead(self) -> None:
        """Once main is stable, its build is examined if it is new, and with `preload: always` the next is held."""
        parts, builds, settings = self.parts, self.parts.launcher.builds, self._site.settings
        seen: object = None

        def moment() -> tuple[Life, int, int | None] | None:
            life = parts.keeper.life
            is_calm = life and life.is_stable and parts.main_works and not parts.evolver.current
            return (life, parts.next_boot.edits, parts.launcher.reserve.pid) if life and is_calm else None

        while True:
            await parts.pulse.until(lambda seen=seen: moment() not in (None, seen))
            if (seen := moment()) and (dsh := seen[0].dsh):
                if builds.is_due(dsh):
                    with logging_errors():
                        await builds.examine(dsh, parts.gate)
                if settings.preload == "always":
                    parts.keeper.preloader.begin(parts.keeper.life)
                    seen = moment()
                    await asyncio.sleep(settings.health.stable_after)  # one that dies at once is not started in a loop

    async def _foresee_exits(self) -> None:
        keeper, pulse = self.parts.keeper, self.parts.pulse
        while True:
            await pulse.until(lambda: keeper.life and keeper.life.was_spawned)
            if life := keeper.life:
                foreseeing, _ = await first_of(self._foresee_exit(life), life.instance.exited.wait())
                if not foreseeing.cancelled():
                    foreseeing.result()
                await pulse.until(lambda life=life: keeper.life is not life)

    async def _foresee_exit(self, life: Life) -> None:
        """The next main loads while the kernel clears away this one."""
        parts = self.parts
        edits = parts.next_boot.count_real_edits()
        await parts.pulse.until(lambda: life.fitness)
        await until_dying(life.instance.process)
        # Only a plain boot's failure counts, so one that may well fail is not preloaded.
        may_fail = (
            parts.keeper.record.count or parts.evolver.on_probation or parts.next_boot.count_real_edits() != edits
        )
        if not may_fail:
            parts.keeper.preloader.begin(life)

    async def _follow_edits(self) -> None:
        parts = self.parts
        while True:
            # While dsh boots, it needs the processor more.
            await parts.pulse.until(lambda: parts.next_boot.is_due and parts.state not in ("starting", "recovering"))
            await parts.next_boot.check()
            parts.pulse.beat()


async def persist(loop: Loop) -> None:
    """A fault in anything else must not end life support."""
    while True:
        try:
            await loop()
        except Exception:
            log.exception("internal error; going on in %d s", RETRY_SECONDS)
            await asyncio.sleep(RETRY_SECONDS)
