"""The supervising loop: keep one main running, for ever. It never waits for a snapshot, a trial or a recovery."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator
from contextlib import asynccontextmanager

from ..base.errors import DshdError
from ..base.races import first_of
from ..harness import launch, output
from ..harness.findings import fatal, summarise
from ..harness.instance import STOP_GRACE_SECONDS
from ..probes.silence import Cause
from .launcher import Launcher, RivalIsBooting
from .life import GetPristineFailures, Life, Vigil
from .lifesupport import LONGEST_BACKOFF_SECONDS, CrashRecord, Ending, Fault, StartRefusedError
from .metrics import Metrics
from .preload import Preloader
from .pulse import Pulse
from .site import Site

log = logging.getLogger("dshd")

RIVAL_POLL_SECONDS = 0.2
REFUSED_RETRY_SECONDS = 3.0  # each retry scans the home
STALLED_GRACE_SECONDS = 2.0  # enough for a dsh that can still hear SIGTERM to let go of its locks


class Keeper:
    def __init__(
        self, site: Site, launcher: Launcher, metrics: Metrics, pulse: Pulse, get_pristine_failures: GetPristineFailures
    ) -> None:
        self.life: Life | None = None
        self.record = CrashRecord()
        self.fault: Fault | None = None
        self.waiting_for: str | None = None
        self.last_end: tuple[float, str, str] | None = None
        """When the last run of main ended, the reason, and what was wrong if it was not planned."""
        self._site = site
        self.preloader = Preloader(site, launcher)
        self._launcher = launcher
        self._doubted = asyncio.Event()
        self._metrics = metrics
        self._pulse = pulse
        self._get_pristine_failures = get_pristine_failures
        self._holds = 0
        self._hurry = False
        self._is_easing_off = False
        self._is_suspect = False
        """The next run is to confirm an evolve or a repair."""
        self._lost_at: float | None = None

    async def run(self) -> None:
        while True:
            if self.life is None:
                await self._pulse.until(self._is_wanted)
                self._hurry = False
                if pause := await self._begin():
                    await self._pulse.until(lambda: self._hurry, pause)
            elif await self._attend(self.life):
                await self._back_off()

    def hurry(self) -> None:
        """The cause may be gone: do not sit out the backoff."""
        self._hurry = True
        self._pulse.beat()

    def ease_off(self, is_on: bool) -> None:
        """For boots that are likely to fail. More would only take the processor from the search for a repair."""
        self._is_easing_off = is_on
        self._pulse.beat()

    @asynccontextmanager
    async def paused(self, reason: str) -> AsyncGenerator[None]:
        """Main is down for the length of the block, and then starts afresh if it is wanted."""
        self.hold()
        self.last_end = time.time(), reason, ""
        try:
            if life := self.life:
                self._metrics.restarts.labels(reason).inc()
                await self._stop(life, reason)
            yield
        finally:
            self._holds -= 1
            self._launcher.admission.forget_refusal()
            self._is_suspect |= reason == "evolve" or self.fault is not None
            self.record, self.fault, self._is_easing_off = CrashRecord(), None, False
            self.hurry()

    async def stop(self, reason: str) -> None:
        self.preloader.discard()
        if life := self.life:
            await self._stop(life, reason)
        self.record, self.fault, self.waiting_for, self._lost_at = CrashRecord(), None, None, None
        self._pulse.beat()

    def hold(self) -> None:
        """Start no further main."""
        self._holds += 1

    async def stop_own(self) -> None:
        """Stop what dshd started, and nothing else."""
        if self.life and self.life.is_ours:
            await self._stop(self.life, "dshd is stopping")

    async def confirm(self) -> Life:
        """The main that comes up next, once it works. Raises if it does not."""
        record = self.record
        await self._pulse.until(
            lambda: self.has_come_up() or self.fault or self._site.intent.stopped or record.count > 1
        )
        if self.life and self.has_come_up():
            return self.life
        why = self.fault or (record.recent[-1].finding if record.recent else "it was stopped")
        raise DshdError(f"{self._site.name} did not come up: {why}")

    def has_come_up(self) -> bool:
        return bool(self.life and self.life.is_fit and not self.life.asked_to_stop)

    async def _back_off(self) -> None:
        pause = self.record.backoff
        if pause:
            await self._pulse.until(lambda: self._hurry, pause)
        await self._pulse.until(lambda: self._hurry or not self._is_easing_off, LONGEST_BACKOFF_SECONDS - pause)

    def _is_wanted(self) -> bool:
        return not self._holds and not self._site.intent.stopped

    async def _begin(self) -> float:
        """Returns how long to wait before trying again, if that came to nothing."""
        launcher = self._launcher
        await self.preloader.await_loading()
        try:
            self.life = launcher.adopt_sighted() or await launcher.spawn(self._is_wanted)
            self.waiting_for = None
            if self.life and not self.life.was_spawned:
                self.preloader.discard()
        except RivalIsBooting as error:
            self.waiting_for = str(error)
            return RIVAL_POLL_SECONDS
        except StartRefusedError as error:
            if str(self.fault) != str(error.fault):
                log.error("%s", error)
                self.fault = error.fault
            return REFUSED_RETRY_SECONDS
        except (DshdError, OSError) as error:
            if str(self.fault) != str(error):
                log.error("%s", error)
                self.fault = Fault.of_environment(str(error))
            return self._site.settings.health.interval
        finally:
            self._pulse.beat()
        return 0.0

    async def _attend(self, life: Life) -> Ending | None:
        health, instance = self._site.settings.health, life.instance
        timeout_seconds = self.record.patience(health.busy_after)
        vigil = Vigil(
            life, health, timeout_seconds, self._metrics, lambda: self._observe(life), self._get_pristine_failures
        )
        self._doubted.clear()
        watching = vigil.until_stalled(is_suspect=self._is_suspect or self.fault is not None)
        stalled, _, _ = await first_of(watching, instance.exited.wait(), self._doubted.wait())
        ending = None
        if self._doubted.is_set():
            await instance.stop()
        elif not instance.exited.is_set():
            ending = stalled.result()
            await instance.stop(0 if ending.worked_for is not None else STALLED_GRACE_SECONDS)
        if not life.asked_to_stop:
            ending = ending or life.ending_by_exit()
            is_replaced = ending.worked_for is None and self._launcher.detect_replacement(ending.output)
            life.asked_to_stop = is_replaced or self.preloader.excuses(life, ending)
        if ending and not life.asked_to_stop:
            self._note(ending)
        await instance.close()
        self.life = None
        self._pulse.beat()
        return None if life.asked_to_stop else ending

    def _note(self, ending: Ending) -> None:
        self._metrics.restarts.labels(ending.reason).inc()
        self.last_end = time.time(), ending.reason, str(ending.finding)
        self._lost_at = self._lost_at or time.monotonic() - ending.waited
        if (
            ending.worked_for is None
            and launch.BRIDGE_ROW in output.row_failures(ending.output)
            and self._launcher.use_bridge
        ):
            log.warning("this dsh cannot load dshd's bridge: supervising without it")
            self._launcher.use_bridge = False
            return
        self.record.add(ending)
        self.fault = self.record.fault
        wait = LONGEST_BACKOFF_SECONDS if self._is_easing_off else self.record.backoff
        log.warning("%s; restarting %s", ending.finding, f"in {wait:g} s" if wait else "now")

    def _observe(self, life: Life) -> None:
        if life.cause_of_silence is Cause.FROZEN:
            self.preloader.begin(life)
        if self.preloader.doubts(life):
            life.asked_to_stop = True
            self._doubted.set()
        elif life.fitness and (faults := fatal(life.fitness.findings)):
            if not (self.fault and self.fault.while_running):
                log.error("dsh is up, but cannot work: %s", summarise(faults))
                self.fault = Fault(life.fitness.findings, life.instance.output, while_running=True)
        elif life.fitness:
            self._is_suspect = False
            if self._lost_at:
                self._metrics.recovery_seconds.observe(time.monotonic() - self._lost_at)
                self._lost_at = None
            if not life.is_stable and life.uptime >= self._site.settings.health.stable_after:
                life.is_stable, self.record = True, CrashRecord()
            if self.fault and (life.is_stable or self.fault.is_outlived(life.uptime)):
                self.fault = None
        self._pulse.beat()

    async def _stop(self, life: Life, reason: str) -> None:
        log.info("stopping dsh (pid %d): %s", life.instance.pid, reason)
        life.asked_to_stop = True
        self.preloader.start_afresh()
        await life.instance.stop(0 if life.cause_of_silence is Cause.FROZEN else STOP_GRACE_SECONDS)
        await self._pulse.until(lambda: self.life is not life)
