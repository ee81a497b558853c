"""A trial boot: does this dsh start, open a chat, finish a turn, and then stay up?"""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from ..harness import census, lint
from ..harness.api.errors import NoResponseError, UnavailableError
from ..harness.findings import Finding, fatal
from ..harness.instance import Instance
from ..harness.launch import Launch
from ..harness.session_logs import StoredSession
from ..harness.smoke_test import SmokeTest
from ..probes import fitness
from .session_checks import SessionChecks, continue_sessions

SOAK_POLL_SECONDS = 0.25
STOP_GRACE_SECONDS = 2.0


@dataclass(frozen=True)
class Limits:
    boot: float
    silence: float
    soak: float
    """How long it must stay up, counted from when it is ready."""
    control_boot: float = 0.0
    """A control is known to boot, and shows how long that takes here, so it may take longer."""
    settles_it: Callable[[Finding], bool] = lambda _: False
    """A finding after which there is no need to go on."""
    as_it_soaks: Callable[[list[Finding]], None] = lambda _: None
    """Told what was found, once only the wait is left and the processor is free."""
    ignored_keys: Collection[str] = ()
    """Findings with these keys go to `Trial.ignored`, and do not end the trial."""


@dataclass
class Trial:
    findings: list[Finding] = field(default_factory=list[Finding])
    output: str = ""
    boot_seconds: float | None = None
    worked_for: float = 0.0
    """From ready to the last answer."""
    was_preloaded: bool = False
    ignored: list[Finding] = field(default_factory=list[Finding])
    untested: list[Finding] = field(default_factory=list[Finding])
    """The plugins that failed only for a denied write. They are not in `findings`."""
    denied_path: str | None = None
    """The path of a denied write that may have caused the fatal findings."""
    has_completed_turn: bool = False
    continued_session_count: int = 0
    inaccessible_sessions: list[StoredSession] = field(default_factory=list[StoredSession])

    @property
    def works(self) -> bool:
        return not fatal(self.findings)

    @property
    def keys(self) -> set[str]:
        return {finding.key for finding in (*self.findings, *self.untested)}

    def add_findings(self, findings: Iterable[Finding], ignored_keys: Collection[str]) -> None:
        for finding in findings:
            (self.ignored if finding.key in ignored_keys else self.findings).append(finding)


async def conduct(
    instance: Instance, launch: Launch, event_file: Path, session_checks: SessionChecks, limits: Limits
) -> Trial:
    """Always ends the instance, and everything that it started."""
    trial = Trial()
    try:
        await instance.wait(limits.boot, or_for=instance.announced)
        if instance.announced.is_set():
            trial.boot_seconds = time.monotonic() - instance.started
            smoke_test = SmokeTest(instance.client, event_file, limits.silence)
            await _exercise(instance, launch, smoke_test, session_checks, limits, trial)
        elif not instance.exited.is_set():
            trial.findings.append(Finding("hang", "dsh", f"dsh is not ready after {limits.boot:.0f} s: it hangs", True))
        if instance.exited.is_set():
            trial.findings = [instance.explain_exit()]
    finally:
        trial.output = instance.output
        await asyncio.shield(_end(instance, launch.marker, gently=trial.works and trial.boot_seconds is not None))
    return trial


async def _exercise(
    instance: Instance,
    launch: Launch,
    smoke_test: SmokeTest,
    session_checks: SessionChecks,
    limits: Limits,
    trial: Trial,
) -> None:
    ready = time.monotonic()
    instance.gateway.timeout_seconds = limits.silence
    if instance.port != launch.port:
        trial.findings.append(lint.moved_port("a port of its own choice"))
    try:
        examined = await fitness.examine(instance, launch.home)
        # A missing key is only a hint, unless the control has its key.
        trial.add_findings([*examined.findings, *examined.hints], limits.ignored_keys)
        if trial.works:
            turn = await smoke_test.run_tool_turn(launch.workdir)
            if fatal(turn) and not await instance.gateway.is_responsive(
                limits.silence
            ):  # it is not the turn that is stuck
                raise NoResponseError
            trial.add_findings(turn, limits.ignored_keys)
            trial.has_completed_turn = not any(finding.key in smoke_test.FAILED_TURN_KEYS for finding in turn)
            if trial.works and trial.has_completed_turn:
                await _check_sessions(smoke_test, session_checks, trial)
        if trial.works:
            limits.as_it_soaks(trial.findings)
        while trial.works and not any(map(limits.settles_it, trial.findings)):
            trial.worked_for = time.monotonic() - ready
            if not await instance.gateway.is_responsive(limits.silence):
                raise NoResponseError
            if (left := limits.soak - (time.monotonic() - ready)) <= 0:
                break
            await instance.wait(min(left, SOAK_POLL_SECONDS))
    except UnavailableError as error:
        trial.findings.append(Finding("chat", "login", f"a chat cannot be opened: {error}", fatal=True))
    except NoResponseError:
        await instance.wait(1.0)  # a dying dsh closes its port before it exits
        when = f"{trial.worked_for:.1f} s" if trial.worked_for else "soon"
        detail = f"dsh stops answering {when} after it is ready: it hangs or is frozen"
        trial.findings.append(Finding("hang", "dsh", detail, fatal=True))


async def _check_sessions(smoke_test: SmokeTest, session_checks: SessionChecks, trial: Trial) -> None:
    trial.inaccessible_sessions = await session_checks.find_inaccessible(smoke_test.client)
    samples = [session for session in session_checks.samples if session not in trial.inaccessible_sessions]
    trial.findings += await continue_sessions(smoke_test, samples)
    trial.continued_session_count = len(samples)


async def _end(instance: Instance, marker: str, *, gently: bool) -> None:
    await instance.stop(STOP_GRACE_SECONDS if gently else 0)
    await instance.close()
    await asyncio.to_thread(kill_orphans, marker)


def kill_orphans(*markers: str) -> None:
    for _ in range(10):  # one may fork while the others die
        if not (orphans := census.marked(*markers)):
            return
        for orphan in orphans:
            with suppress(psutil.Error):
                orphan.kill()
        time.sleep(0.02)
