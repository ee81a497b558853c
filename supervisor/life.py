"""One run of main, and the watch that is kept over it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field, replace

from ..harness.api.errors import NoResponseError
from ..harness.api.types import Event
from ..harness.bridge import Feature, Greeting
from ..harness.findings import Finding, fatal
from ..harness.home import Home
from ..harness.instance import Instance
from ..harness.line import BridgeLine
from ..harness.turns import BrokenTurns
from ..harness.versions import Dsh
from ..probes import checks, evidence, fitness, silence
from ..probes.evidence import Evidence
from ..probes.fitness import Fitness
from ..probes.silence import Cause, Silence
from .lifesupport import Ending, machine_slept
from .metrics import Metrics
from .settings import Health

log = logging.getLogger("dshd")

CHAIN_EVERY_SECONDS = 60
EXAMINE_EVERY_SECONDS = 300
BRIDGE_SECONDS = 1.5  # it dials four times a second
HOT_RELOAD_SECONDS = (3.0, 5.0)  # dsh takes about two to load an edit; look twice


@dataclass(eq=False)
class Life:
    instance: Instance
    dsh: Dsh | None
    home: Home
    is_ours: bool
    """Started by this dshd or an earlier one, not by hand."""
    started_ns: int
    was_spawned: bool = False
    """By this dshd, which therefore saw the whole boot."""
    asked_to_stop: bool = False
    ready_at: float | None = None
    answered_at: float | None = None
    cause_of_silence: Cause | None = None
    chain: list[Evidence] = field(default_factory=list[Evidence])
    fitness: Fitness | None = None
    examined_at: float = 0.0
    is_stable: bool = False
    booted_from: str | None = None
    """The snapshot that was taken as it started."""
    changed_at_boot: tuple[str, ...] = ()
    """Files in that snapshot that dsh may have read in an earlier form."""
    examine_again: asyncio.Event = field(default_factory=asyncio.Event)
    bridge_pid: int | None = None
    greeting: Greeting | None = None
    """None until the bridge has connected."""
    line: BridgeLine | None = None
    """While a bridge that can look after seats is connected."""
    followers: dict[str, Callable[[Event], None]] = field(default_factory=dict[str, Callable[[Event], None]])
    """By chat."""
    broken_turns: BrokenTurns = field(default_factory=BrokenTurns)

    def hear(self, chat: str, event: Event) -> None:
        before = self.broken_turns.findings
        self.broken_turns.note(chat, event)
        if self.broken_turns.findings != before:
            self.examine_again.set()
        if follow := self.followers.get(chat):
            follow(event)

    @property
    def uptime(self) -> float:
        """Only time that an answer vouches for."""
        return (self.answered_at or 0.0) - self.ready_at if self.ready_at else 0.0

    @property
    def boot_seconds(self) -> float | None:
        return self.ready_at - self.instance.started if self.ready_at and self.was_spawned else None

    @property
    def is_fit(self) -> bool:
        return self.fitness is not None and not fatal(self.fitness.findings) and not self.instance.exited.is_set()

    def get_unsupported_reason(self, *features: Feature) -> str | None:
        """Return why one of `features` cannot work on this dsh, or None if nothing is known against them."""
        if self.greeting:
            unsupported = self.greeting.unsupported
        else:
            unsupported = dict.fromkeys(features if self.instance.gateway.lacks_login else (), "this dsh has no login")
        for feature in features:
            if feature in unsupported:
                return f"{feature} are off, because {unsupported[feature]}"
        return None

    def ending_by_exit(self) -> Ending:
        finding = self.instance.explain_exit()
        reason = "memory" if finding.kind == "memory" else "killed" if self.instance.was_killed else "exit"
        worked_for = time.monotonic() - self.ready_at if self.ready_at else None
        return Ending(reason, finding, worked_for, output=self.instance.output)


GetPristineFailures = Callable[[Life], Awaitable[Collection[str]]]
"""Returns the keys of the findings that the dsh of a run also has on a pristine home."""


class Vigil:
    """Probes one life. It continues a suspended dsh, and leaves every other action to its caller."""

    def __init__(
        self,
        life: Life,
        health: Health,
        patience: float,
        metrics: Metrics,
        changed: Callable[[], None],
        get_pristine_failures: GetPristineFailures,
    ) -> None:
        self._life = life
        self._instance = life.instance
        self._health = health
        self._patience = patience
        self._metrics = metrics
        self._changed = changed
        self._get_pristine_failures = get_pristine_failures
        self._deadline = min(evidence.ANSWER_SECONDS, max(health.frozen_after / 2, 0.5))
        self._looked = time.monotonic(), time.time()

    async def until_stalled(self, *, is_suspect: bool) -> Ending:
        if stall := await self._await_ready():
            return stall
        examining = asyncio.create_task(self._keep_examining(is_thorough=is_suspect))
        try:
            return await self._keep_probing()
        finally:
            examining.cancel()

    async def _await_ready(self) -> Ending | None:
        since = time.monotonic()
        while not self._instance.announced.is_set():
            if self._slept() or self._continue_if_suspended():
                since = time.monotonic()
            if (waited := time.monotonic() - since) >= self._patience:
                finding = Finding("hang", "dsh", f"dsh is not ready after {waited:.0f} s: it hangs", fatal=True)
                return Ending("stalled", finding, None, waited, self._instance.output)
            await self._instance.wait(self._health.interval, or_for=self._instance.announced)
        self._life.ready_at = self._life.answered_at = time.monotonic()
        self._changed()
        return None

    async def _keep_probing(self) -> Ending:
        life, chain_at = self._life, time.monotonic()
        quiet: Silence | None = None
        asked = time.monotonic()
        while True:
            # The wait for an answer that did not come counts towards the next.
            await asyncio.sleep(self._health.interval - (time.monotonic() - asked if quiet else 0))
            if self._slept() or self._continue_if_suspended():
                quiet = None
            asked = time.monotonic()
            if await self._instance.gateway.is_responsive(self._deadline):
                life.answered_at = time.monotonic()
                self._metrics.probe_seconds.observe(life.answered_at - asked)
                if life.cause_of_silence or asked - chain_at > CHAIN_EVERY_SECONDS:
                    life.chain, chain_at = await evidence.gather(self._instance, self._instance.port), asked
                quiet = life.cause_of_silence = None
            elif self._slept() or self._continue_if_suspended():
                quiet = None
            else:
                if quiet is None:
                    quiet = Silence(asked)
                    await self._look_at_vitals(quiet)  # now, so that the wait for the chain shows whether it moves
                    life.chain = await evidence.gather(self._instance, self._instance.port, self._deadline)
                    if evidence.answers(life.chain):
                        quiet = None
                if quiet and (stall := await self._weigh(quiet)):
                    return stall
            self._changed()

    async def _look_at_vitals(self, quiet: Silence) -> Cause:
        server = await asyncio.to_thread(self._instance.server) or self._instance.process
        since = time.monotonic() - quiet.began + self._health.interval
        vitals = await asyncio.to_thread(silence.read_vitals, server, since)
        return quiet.observe(time.monotonic(), vitals)

    async def _weigh(self, quiet: Silence) -> Ending | None:
        cause = self._life.cause_of_silence = await self._look_at_vitals(quiet)
        now = time.monotonic()
        silent_for = now - quiet.began
        if cause is Cause.SUSPENDED:
            self._instance.resume()  # behind a launcher, only the server may be stopped
        if not quiet.is_over_limit(now, cause, frozen_after=self._health.frozen_after, busy_after=self._patience):
            return None
        detail = f"dsh hangs: it is {cause} and has not answered for {silent_for:.0f} s"
        reason = "frozen" if cause is Cause.FROZEN else "stalled"
        return Ending(
            reason, Finding("hang", "dsh", detail, True), self._life.uptime, silent_for, self._instance.output
        )

    async def _keep_examining(self, *, is_thorough: bool) -> None:
        """Reading all chats can take many seconds. Unless main is suspect or unfit, that is done once it is up."""
        life, was_thorough = self._life, False
        if life.is_ours and self._instance.gateway.login_url is None:
            await self._instance.wait(BRIDGE_SECONDS, or_for=life.examine_again)
        pauses = list(HOT_RELOAD_SECONDS)
        while True:
            life.examine_again.clear()
            try:
                life.chain = await evidence.gather(self._instance, self._instance.port)
                began = time.monotonic()
                check_sessions = checks.check_session_list_fully if is_thorough else checks.check_session_list_quickly
                examined = await fitness.examine(self._instance, life.home, check_sessions)
                if examined.findings:
                    examined = examined.drop_findings(await self._get_pristine_failures(life))
                life.fitness = replace(examined, findings=(*examined.findings, *life.broken_turns.findings))
                life.examined_at = began
                was_thorough |= is_thorough and fitness.SESSION_LIST not in examined.unchecked
                self._changed()
            except NoResponseError:
                pauses.insert(0, self._health.interval)
            is_unfit = bool(life.fitness and fatal(life.fitness.findings))
            is_thorough = is_unfit or not was_thorough
            pause = pauses.pop(0) if pauses else HOT_RELOAD_SECONDS[0] if is_unfit else EXAMINE_EVERY_SECONDS
            await self._instance.wait(pause, or_for=life.examine_again)
            if life.examine_again.is_set():
                pauses = list(HOT_RELOAD_SECONDS)

    def _continue_if_suspended(self) -> bool:
        if suspended := silence.is_suspended(self._instance.process):
            log.info("dsh (pid %d) was suspended: continuing it", self._instance.pid)
            self._instance.resume()
        return suspended

    def _slept(self) -> bool:
        (monotonic, wall), self._looked = self._looked, (time.monotonic(), time.time())
        expected = self._health.interval + 3 * self._deadline
        return machine_slept(expected, self._looked[0] - monotonic, self._looked[1] - wall)
